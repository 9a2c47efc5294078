package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxExpandedBytes = 16 << 20

var (
	// reference also matches the escape $${, and a ${ that is never closed. A template's ${{ is plain text.
	reference    = regexp.MustCompile(`\$\$\{|\$\{\{|\$\{[^{}\n]*\}?`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// expand replaces the references in one value. What they lead to is never read as YAML or expanded again.
func (at place) expand(text string) (expanded string, ok bool) {
	ok = true
	at.expanded += len(text)
	expanded = reference.ReplaceAllStringFunc(text, func(match string) string {
		switch {
		case match == "$${":
			return "${"
		case match == "${{" || !ok || at.expanded > maxExpandedBytes:
			return match
		}
		value, err := at.follow(match)
		if ok = err == nil; errors.Is(err, errBadReference) || !ok && !at.tolerate() {
			at.errorf("%v", err)
		}
		at.expanded += len(value)
		return value
	})
	if at.expanded > maxExpandedBytes {
		at.errorf("the values come to more than 16 MiB, with references and aliases written out: use fewer")
		return "", false
	}
	return expanded, ok
}

var errBadReference = errors.New("has a malformed reference: write ${NAME} or ${file:/path}, or $${ for a plain ${")

func (at place) follow(match string) (string, error) {
	name, closed := strings.CutSuffix(strings.TrimPrefix(match, "${"), "}")
	if path, isFile := strings.CutPrefix(name, "file:"); isFile && closed && path != "" {
		content, err := at.options.ReadFile(at.resolvePath(path))
		if err != nil {
			return "", fmt.Errorf("cannot read its file: %w", err)
		}
		return strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n"), nil
	}
	if !closed || !variableName.MatchString(name) {
		return "", errBadReference
	}
	value, set := at.options.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the environment variable %s is not set: export it, or read a file with ${file:/path}", name)
	}
	return value, nil
}

// tolerate reports whether this key may stay unread, and if so silences what else would be said about it.
func (at place) tolerate() bool {
	section, _, _ := strings.Cut(at.path, ".")
	if at.options.Unread != nil {
		at.options.Unread(at.path, at.node.text)
	} else if !at.options.Lenient || slices.Contains(listenerKeys, section) {
		return false
	}
	at.quiet[at.path] = true
	return true
}

// secretFrom reads an absent key as if the file said ${variable}.
func (at place) secretFrom(variable string) Secret {
	at.node = &node{kind: scalarNode, text: "${" + variable + "}"}
	text, ok := at.expand(at.node.text)
	return at.secret(text, ok, "")
}
