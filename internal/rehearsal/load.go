package rehearsal

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/dispatcher/dispatcher/internal/config"
)

// unsetPrefix starts the text that a lenient load puts in place of what it cannot read.
const unsetPrefix = "unset-"

// Load reads a config whether or not its secrets are at hand. Unset names the variables and files that are not.
func Load(path string) (settings *config.Config, unset []string, err error) {
	if settings, err = config.Load(path); err == nil {
		return settings, nil, nil
	}
	source, unreadable := os.ReadFile(path)
	if unreadable != nil || len(source) == 0 {
		return nil, nil, err
	}
	var standIns map[string]string
	missing := map[string]bool{}
	standIn := func(name string) (string, bool) {
		if missing[name] = true; standIns == nil { // by now the config's own parser has bounded the file
			standIns = standInsFor(source, filepath.Dir(path))
		}
		return standIns[name], standIns[name] != ""
	}
	settings, err = config.Parse(source, config.Options{
		Path: path, Lenient: true,
		LookupEnv: func(name string) (string, bool) {
			if value := os.Getenv(name); value != "" {
				return value, true
			}
			return standIn(name)
		},
		ReadFile: func(name string) ([]byte, error) {
			content, err := os.ReadFile(name)
			if err != nil {
				if text, found := standIn(name); found {
					return []byte(text), nil
				}
			}
			return content, err
		},
	})
	return settings, slices.Sorted(maps.Keys(missing)), err
}

// standInsFor covers, by variable or file, what a lenient load does not: the listeners and the admin token, which it
// insists on, and channels' credentials, which must stay equal where they are written alike.
func standInsFor(source []byte, dir string) map[string]string {
	var file struct {
		NATS       any `yaml:"nats"`
		HTTP       any `yaml:"http"`
		AdminToken any `yaml:"admin_token"`
		Channels   map[string]struct{ Token, URL string }
	}
	_ = yaml.Unmarshal(source, &file) // the config's own parser reports mistakes
	standIns := map[string]string{}
	offer := func(text string, standIn func(reference string) string) {
		os.Expand(text, func(reference string) string {
			name, isFile := strings.CutPrefix(reference, "file:")
			if isFile && !filepath.IsAbs(name) {
				name = filepath.Join(dir, name)
			}
			standIns[name] = cmp.Or(standIns[name], standIn(reference))
			return ""
		})
	}
	listeners, _ := json.Marshal([]any{file.NATS, file.HTTP, file.AdminToken})
	offer(string(listeners), func(reference string) string {
		switch text := string(listeners); {
		case strings.Contains(text, ":${"+reference+"}"):
			return "0"
		case strings.Contains(text, "${"+reference+"}:"):
			return "127.0.0.1"
		}
		return freePort
	})
	for _, channel := range file.Channels {
		offer(channel.Token, func(reference string) string { return unsetPrefix + number(reference) })
		if strings.HasPrefix(channel.URL, "${") {
			offer(channel.URL, func(reference string) string { return "https://unset.invalid/" + number(reference) })
		}
	}
	return standIns
}
