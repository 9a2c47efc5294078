package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/term"
)

// span is text in one style. All that is printed goes through spans, which keep text from acting on the terminal.
type span struct {
	text  string
	style *lipgloss.Style
}

func styled(style lipgloss.Style) func(string) span {
	return func(text string) span { return span{harmless(text), &style} }
}

func plain(text string) span { return span{text: harmless(text)} }

var (
	strong  = styled(lipgloss.NewStyle().Bold(true))
	dim     = styled(lipgloss.NewStyle().Faint(true))
	good    = styled(lipgloss.NewStyle().Foreground(lipgloss.Green))
	warning = styled(lipgloss.NewStyle().Foreground(lipgloss.Yellow))
	bad     = styled(lipgloss.NewStyle().Foreground(lipgloss.Red))
)

func (s span) String() string {
	if s.style == nil || s.text == "" {
		return s.text
	}
	return s.style.Render(s.text)
}

// acts reports whether a character moves the cursor, starts an escape sequence or reorders what follows.
func acts(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// harmless spells out the characters that a terminal would act on.
func harmless(text string) string {
	return spellOut(text, acts, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func spellOut(text string, which func(rune) bool, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if which(r) {
			out.WriteString(spell(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// view collects lines for one print.
type view struct{ lines []string }

func (v *view) line(spans ...span) {
	var line strings.Builder
	for _, s := range spans {
		line.WriteString(s.String())
	}
	v.lines = append(v.lines, line.String())
}

// gap leaves one empty line after what came before.
func (v *view) gap() {
	if len(v.lines) > 0 && v.lines[len(v.lines)-1] != "" {
		v.line()
	}
}

// row is a table's cells, and perhaps a note that goes under them.
type row struct {
	cells []span
	note  string
}

func cells(spans ...span) row { return row{cells: spans} }

func (r row) noting(note string) row { return row{r.cells, note} }

// table aligns rows under headings, of which one that starts with ">" is aligned to the right. It leaves out empty columns,
// and prints nothing without rows.
func (v *view) table(headings []string, rows []row) {
	if len(rows) == 0 {
		return
	}
	widths, head := make([]int, len(headings)), row{}
	for i, heading := range headings {
		heading = strings.TrimPrefix(heading, ">")
		head.cells = append(head.cells, strong(heading))
		for _, r := range rows {
			if width := lipgloss.Width(r.cells[i].text); width > 0 {
				widths[i] = max(widths[i], width, len(heading))
			}
		}
	}
	if slices.ContainsFunc(head.cells, func(s span) bool { return s.text != "" }) {
		v.gap()
		rows = append([]row{head}, rows...)
	}
	for _, r := range rows {
		v.lines = append(v.lines, align(headings, widths, r.cells))
		if r.note != "" {
			v.line(dim("  └ " + r.note))
		}
	}
}

func align(headings []string, widths []int, cells []span) string {
	var line []string
	for i, cell := range cells {
		if widths[i] == 0 {
			continue
		}
		padding := strings.Repeat(" ", widths[i]-lipgloss.Width(cell.text))
		if strings.HasPrefix(headings[i], ">") {
			line = append(line, padding+cell.String())
		} else {
			line = append(line, cell.String()+padding)
		}
	}
	return strings.TrimRight(strings.Join(line, "  "), " ")
}

// facts aligns names with values, given in turn, and leaves out those with no value.
func (v *view) facts(namesAndValues ...string) {
	var rows []row
	for fact := range slices.Chunk(namesAndValues, 2) {
		if fact[1] != "" {
			rows = append(rows, cells(dim("  "+fact[0]), plain(fact[1])))
		}
	}
	v.table([]string{"", ""}, rows)
}

// print uses colour only on a terminal that wants it.
func (v *view) print(w io.Writer) error {
	if len(v.lines) == 0 {
		return nil
	}
	_, err := lipgloss.Fprintln(w, strings.Join(v.lines, "\n"))
	return err
}

func printJSON(w io.Writer, value any, indent string) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON itself escapes only the controls below a space.
	_, err := io.WriteString(w, spellOut(encoded.String(),
		func(r rune) bool { return r > ' ' && acts(r) }, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
	return err
}

// terminalSize reports false for output that is no terminal.
func terminalSize(w io.Writer) (width, height int, ok bool) {
	file, isFile := w.(*os.File)
	if !isFile {
		return 0, 0, false
	}
	width, height, err := term.GetSize(file.Fd())
	return width, height, err == nil && width > 0 && height > 0
}
