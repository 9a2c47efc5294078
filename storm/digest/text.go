package digest

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"
)

const maxLink = 600

// Line makes untrusted text one line of at most limit characters, in memory of its own.
func Line(text string, limit int) string {
	var line strings.Builder
	count, spaced := 0, false
	for _, r := range text {
		if unicode.IsSpace(r) || unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r) {
			spaced = count > 0
			continue
		}
		if count >= limit {
			line.WriteRune('…')
			break
		}
		if count++; spaced {
			line.WriteByte(' ')
			count++
		}
		line.WriteRune(r)
		spaced = false
	}
	return line.String()
}

// Key is [Line] for a name: long ones that differ still do.
func Key(text string, limit int) string {
	line := Line(text, limit)
	if len(text) > limit && strings.HasSuffix(line, "…") {
		line += strconv.FormatUint(xxhash.Sum64String(text)>>32, 36)
	}
	return line
}

// Link returns an http or https URL that is safe inside a Markdown link, or "".
func Link(text string) string {
	if len(text) > maxLink {
		return ""
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
		return ""
	}
	var link strings.Builder
	for _, c := range []byte(parsed.String()) {
		if c <= ' ' || c > '~' || strings.IndexByte("<>()\\|`\"", c) >= 0 {
			link.WriteString(url.PathEscape(string([]byte{c})))
		} else {
			link.WriteByte(c)
		}
	}
	return link.String()
}

// Escape keeps a [Line] from being read as Markdown.
func Escape(line string) string {
	var escaped strings.Builder
	// A list starts with a sign, or with a number and one.
	marker := len(line) - len(strings.TrimLeft(line, "0123456789"))
	for i := range len(line) {
		if strings.IndexByte("\\`*_[]<>~|&#!", line[i]) >= 0 || i == marker && strings.IndexByte("-+=.)", line[i]) >= 0 {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte(line[i])
	}
	return escaped.String()
}
