package digest_test

import (
	"bytes"
	"encoding/json"
	"html"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"github.com/dispatcher/dispatcher/storm/digest"
)

var start = time.Date(2027, 1, 2, 10, 2, 7, 0, time.UTC)

func TestResolvedAndUrgentAreNotLostInAStorm(t *testing.T) {
	var tally digest.Tally
	for i := range 2000 {
		item := digest.Item{Kind: "HighLoad", Title: "web-" + strconv.Itoa(i%400), Fingerprint: strconv.Itoa(i % 400), Alert: true, Resolved: i == 1600}
		if i == 1700 {
			item = digest.Item{Kind: "DiskFull", Title: "db-1", URL: "https://example.com/d", Alert: true, Urgent: true}
		}
		tally.Add(start.Add(time.Duration(i)*30*time.Millisecond), item.Kind, item)
	}
	const want = `**am**: 2000 events, 10:02:07 to 10:03:06 UTC

Groups: HighLoad ×1999, DiskFull ×1

**Urgent**

- DiskFull: [db-1](https://example.com/d)

**1999 firing**: HighLoad ×1998, DiskFull ×1

- HighLoad: web-1
- HighLoad: web-2
- HighLoad: web-3
- HighLoad: web-4
- HighLoad: web-5

**1 resolved**: HighLoad ×1

- HighLoad: web-0`
	if got := tally.Events("am"); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestEachGroupsUrgentKindIsShownByName(t *testing.T) {
	var tally digest.Tally
	for i := range 12 {
		tally.Add(start, "acme/r"+strconv.Itoa(i), digest.Item{Kind: "failure", Title: "CI", Urgent: true})
	}
	if text := tally.Events("gh"); !strings.Contains(text, "- acme/r11 · failure: CI") {
		t.Error(text)
	}
}

func TestSizeIsBoundedWith100000Groups(t *testing.T) {
	var tally digest.Tally
	long := strings.Repeat("x", 100)
	for i := range 100_000 {
		name := strconv.Itoa(i)
		tally.Add(start, name, digest.Item{Kind: name, Title: long, URL: "https://example.com/" + long, Resolved: i%3 == 0})
	}
	stored, _ := json.Marshal(tally)
	if text := tally.Events("am"); len(stored) > 10_000 || len(text) > 3400 || !strings.Contains(text, "others ×99994") {
		t.Errorf("%d bytes of state; text:\n%s", len(stored), text)
	}
}

func TestTemplate(t *testing.T) {
	var tally digest.Tally
	tally.Add(start, "g", digest.Item{Kind: "a_b", Title: "*x*"})
	got, err := tally.Template(`{{.Count}} {{range .Kinds}}{{.Name}}{{end}} {{(index .Samples 0).Title}} {{.Field "a.b"}}`, "w", "g", []byte(`{"a":{"b":"[c]\n# d"}}`))
	if want := `1 a\_b \*x\* \[c\] \# d`; got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, broken := range []string{`{{.Nope}}`, ` `, `{{range 100000}}x{{end}}`} {
		if _, err := tally.Template(broken, "w", "g", nil); err == nil {
			t.Errorf("%q gives no error", broken)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"**b** _i_ `c` [l](http://x) ![i](y) <b> &amp; ~~s~~ | a \\", "1. one", "- x", "# h", "> q", "---", "a\n\n    b", "+ 2) x"} {
		f.Add(text, "https://example.com/a(b)?q=<c> d\\")
	}
	f.Add("x", "javascript:alert(1)")
	markdown := goldmark.New(goldmark.WithExtensions(extension.Strikethrough, extension.Table))
	f.Fuzz(func(t *testing.T, text, url string) {
		line, link := digest.Line(text, 200), digest.Link(url)
		if line == "" {
			return
		}
		var tally digest.Tally
		tally.Add(start, "", digest.Item{Kind: line, Title: line, URL: link})
		var page bytes.Buffer
		if err := markdown.Convert([]byte(tally.Events("w")), &page); err != nil {
			t.Fatal(err)
		}
		// Two paragraphs, one bold name and perhaps a link.
		tags := 6
		if link != "" {
			tags += 2
		}
		if got := page.String(); strings.Count(got, "<") != tags || strings.Count(html.UnescapeString(got), line) < 2 || link != "" && !strings.Contains(got, `href="http`) {
			t.Errorf("%q with %q became %s", line, link, got)
		}
	})
}
