package markup

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Dialect is one platform's way to write formatted text, with its limits for one post.
type Dialect struct {
	limit   size
	measure func(rendered string) size

	// escape and escapeCode append text so that it is shown as it is and pings nobody.
	escape, escapeCode func(out []byte, text string) []byte
	// link appends a link. Without it, targets are written out as text.
	link func(out []byte, label, href string) []byte
	// publicHosts is set where a link to a host name without a dot is silently dropped.
	publicHosts bool

	// marks open and close bold, italic, strike and code.
	marks [4]pair
	// tagged is set for marks that work anywhere but cannot hold code. Other marks must stand at a word's edge.
	tagged      bool
	fence       func(language string) pair
	quote       pair
	quotePrefix string

	// plain is the dialect of posts with formatting switched off, where the platform has such.
	plain *Dialect
	// strip turns rendered text back into the text that it shows.
	strip func(rendered string) string
}

type pair struct{ open, close string }

// size is what a post is limited by. In a limit, each field is set.
type size struct{ bytes, chars, entities, entityBytes int }

const unlimited = 1 << 28

func (s size) plus(t size) size {
	return size{s.bytes + t.bytes, s.chars + t.chars, s.entities + t.entities, s.entityBytes + t.entityBytes}
}

func (s size) within(limit size) bool {
	return s.bytes <= limit.bytes && s.chars <= limit.chars && s.entities <= limit.entities &&
		s.entityBytes <= limit.entityBytes
}

// maxLink leaves room in a post for mentions and some of the link's label.
func (d *Dialect) maxLink() int {
	if d.link == nil {
		return 0
	}
	return min(d.limit.bytes, d.limit.chars) / 2
}

func (d *Dialect) frame(b *box) pair {
	switch {
	case b == nil:
		return pair{}
	case b.code:
		return d.fence(b.language)
	}
	return d.quote
}

// appendLine renders a line. Every mark that it opens, it closes.
func (d *Dialect) appendLine(out []byte, l line) []byte {
	if l.isCode() {
		return d.escapeCode(out, l.text[l.start:])
	}
	if l.box != nil {
		out = append(out, d.quotePrefix...)
	}
	pen := pen{dialect: d, out: out}
	for start, i := l.start, 0; start < len(l.text); i++ {
		end := min(l.spans[i].end, len(l.text))
		pen.write(l.text[start:end], l.spans[i])
		start = end
	}
	pen.closeTo(0)
	return pen.out
}

// pen writes spans with properly nested marks, and keeps spaces outside them.
type pen struct {
	dialect *Dialect
	out     []byte
	// open lists the open marks, outermost first.
	open  [4]uint8
	depth int
	style style
	// space is held back until the marks that end before it are closed.
	space string
}

func (p *pen) write(text string, s span) {
	d := p.dialect
	core := strings.TrimSpace(text)
	if core == "" {
		p.space += text
		return
	}
	lead := strings.Index(text, core)
	if s.style&code != 0 {
		if d.tagged {
			s.style = code
		} else if strings.Contains(core, "`") {
			s.style &^= code
		}
	}
	p.restyle(s.style, p.space+text[:lead], core)
	p.space = text[lead+len(core):]
	switch {
	case s.link != "":
		p.out = d.link(p.out, core, s.link)
	case s.style&code != 0:
		p.out = d.escapeCode(p.out, core)
	default:
		p.out = d.escape(p.out, core)
	}
}

func (p *pen) restyle(want style, space, next string) {
	keep := 0
	for keep < p.depth && want&^code&(1<<p.open[keep]) != 0 {
		keep++
	}
	closed := p.closeTo(keep)
	p.out = append(p.out, space...)
	if space == "" && !p.dialect.tagged {
		last, _ := utf8.DecodeLastRune(p.out)
		first, _ := utf8.DecodeRuneInString(next)
		opens := want != p.style && p.dialect.marks[0].open != ""
		if opens && (closed || joinsMark(last)) || closed && joinsMark(first) {
			p.out = append(p.out, zeroWidthSpace...)
		}
	}
	for bit, marks := range p.dialect.marks {
		if want&^p.style&(1<<bit) != 0 && marks.open != "" {
			p.out = append(p.out, marks.open...)
			p.open[p.depth] = uint8(bit)
			p.depth++
			p.style |= 1 << bit
		}
	}
}

func (p *pen) closeTo(depth int) (closed bool) {
	for ; p.depth > depth; p.depth-- {
		bit := p.open[p.depth-1]
		p.out = append(p.out, p.dialect.marks[bit].close...)
		p.style &^= 1 << bit
		closed = true
	}
	return closed
}

// joinsMark reports a neighbour that would keep a mark from counting, or make a fence of it.
func joinsMark(r rune) bool { return isWord(r) || r == '`' }

func isWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
