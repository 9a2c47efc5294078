package config_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/internal/config"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// anyReference gives every variable and file a value of its own, which passes for a URL where its name says so.
func anyReference(path string) config.Options {
	value := func(name string) string {
		if upper := strings.ToUpper(name); strings.HasSuffix(upper, "URL") && !strings.Contains(upper, "NATS") {
			return "https://example.invalid/" + name
		}
		return "value-of-" + filepath.Base(name)
	}
	return config.Options{
		Path:      path,
		LookupEnv: func(name string) (string, bool) { return value(name), true },
		ReadFile:  func(name string) ([]byte, error) { return []byte(value(name)), nil },
	}
}

// A block of some other program's YAML is fenced as yml.
func TestSamplesInTheDocsLoad(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	readme, _ := filepath.Glob("../../README.md")
	block, samples := regexp.MustCompile("(?s)```yaml\n(.*?)```"), 0
	for _, path := range append(pages, readme...) {
		page := read(t, path)
		for _, at := range block.FindAllStringSubmatchIndex(page, -1) {
			samples++
			onItsLines := strings.Repeat("\n", strings.Count(page[:at[2]], "\n")) + page[at[2]:at[3]]
			if _, err := config.Parse([]byte(onItsLines), anyReference(path)); err != nil {
				t.Error(err)
			}
		}
	}
	if samples == 0 {
		t.Error("found no sample")
	}
}

func TestShippedConfig(t *testing.T) {
	const path = "../../config.yaml"
	shipped := read(t, path)
	equal(t, parse(t, shipped).Hash(), config.Default().Hash())

	_, body, _ := strings.Cut(shipped, "\n\n")
	c, err := config.Parse([]byte(strings.ReplaceAll(body, "\n# ", "\n")), anyReference(path))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, len(c.Channels), 3)
}

func TestEveryKeyIsDocumented(t *testing.T) {
	documents(t, "docs/config.md", reflect.TypeFor[config.Config]())
	documents(t, "docs/llm.md", reflect.TypeFor[config.Provider]())
}

func documents(t *testing.T, path string, root reflect.Type) {
	page := read(t, "../../"+path)
	var walk func(reflect.Type)
	walk = func(section reflect.Type) {
		for section.Kind() == reflect.Map || section.Kind() == reflect.Pointer {
			section = section.Elem()
		}
		if section.Kind() != reflect.Struct {
			return
		}
		for field := range section.Fields() {
			key := field.Tag.Get("yaml")
			if key == "" || key == ",name" || key == "models" || key == "webhooks" || key == "loops" {
				continue
			}
			row := "[`.]" + key + "[`.]"
			if value := field.Tag.Get("default"); value != "" {
				row += " \\| `" + regexp.QuoteMeta(value) + "`"
			}
			if !regexp.MustCompile(row).MatchString(page) {
				t.Errorf("%s lacks %s.%s, or has another default", path, section.Name(), key)
			}
			walk(field.Type)
		}
	}
	walk(root)
}
