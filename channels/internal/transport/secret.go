package transport

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// Fingerprint names a credential without revealing it.
func Fingerprint(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:6])
}

// ParseURL reads the web address under a config key. Its error does not repeat the address.
func ParseURL(key, text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, fmt.Errorf("%s is missing or not a web address: write it in full, starting with https://", key)
	}
	parsed.Fragment = ""
	return parsed, nil
}

var (
	quoted    = regexp.MustCompile(`".*"|\S*://\S*|\S*/\S*`)
	errorName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)
)

// Scrub makes a platform's own description of an error fit for a log: short, on one line, and without what it
// quotes, any address, or any of the private strings.
func Scrub(description string, private ...string) string {
	const shortestPrivate = 4
	for _, text := range private {
		if len(text) >= shortestPrivate {
			description = strings.ReplaceAll(description, text, "…")
		}
	}
	description = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, description)
	return fmt.Sprintf("%.160s", quoted.ReplaceAllString(description, "…"))
}

// IsErrorName reports whether text is a snake_case name, which is safe to pass on as a code.
func IsErrorName(text string) bool { return errorName.MatchString(text) }
