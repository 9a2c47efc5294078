package markup

import (
	"bytes"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Some of goldmark's searches are quadratic on text that is made for it. The wrappers here bound them: markup
// past a bound stays in the text as it was written.
const (
	maxOpenBlocks  = 24
	maxInlineDepth = 32
	// stepsPerByte and freeSteps make up the allowance for searches that find nothing.
	stepsPerByte = 32
	freeSteps    = 1 << 18
	// maxDefinitionLines bounds a paragraph that is searched for link definitions.
	maxDefinitionLines = 500
)

// markdown has no HTML parsers, so what looks like HTML is text.
var markdown = parser.NewParser(
	parser.WithBlockParsers(
		util.Prioritized(parser.NewSetextHeadingParser(), 100),
		util.Prioritized(parser.NewThematicBreakParser(), 200),
		util.Prioritized(shallow{parser.NewListParser()}, 300),
		util.Prioritized(parser.NewListItemParser(), 400),
		util.Prioritized(parser.NewCodeBlockParser(), 500),
		util.Prioritized(parser.NewATXHeadingParser(), 600),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
		util.Prioritized(shallow{parser.NewBlockquoteParser()}, 800),
		util.Prioritized(parser.NewParagraphParser(), 1000),
	),
	parser.WithInlineParsers(
		util.Prioritized(metered{parser.NewCodeSpanParser()}, 100),
		util.Prioritized(metered{parser.NewLinkParser()}, 200),
		util.Prioritized(parser.NewAutoLinkParser(), 300),
		util.Prioritized(metered{parser.NewEmphasisParser()}, 500),
		util.Prioritized(metered{extension.NewStrikethroughParser()}, 500),
	),
	parser.WithParagraphTransformers(
		util.Prioritized(guarded{parser.LinkReferenceParagraphTransformer, fewLines}, 100),
		util.Prioritized(guarded{extension.NewTableParagraphTransformer(), fewCells}, 200),
	),
)

// reading is the state of one parse.
type reading struct {
	parser.Context
	steps   int
	hasURLs bool
	// used holds the labels of the link definitions that the text refers to.
	used map[string]bool
	// unpaired holds the block's emphasis marks that are not simply nested in pairs, and brackets the positions
	// of its open brackets.
	unpaired []mark
	brackets []int
}

type mark struct {
	char   byte
	length int
	opens  bool
}

func parse(source []byte) (ast.Node, *reading) {
	state := &reading{
		Context: parser.NewContext(),
		steps:   freeSteps + stepsPerByte*len(source),
		hasURLs: bytes.Contains(source, []byte("://")),
	}
	return markdown.Parse(text.NewReader(source), parser.WithContext(state)), state
}

func (r *reading) Reference(label string) (parser.Reference, bool) {
	reference, found := r.Context.Reference(label)
	if found {
		if r.used == nil {
			r.used = map[string]bool{}
		}
		r.used[label] = true
	}
	return reference, found
}

// pair charges a mark for the marks that the search for its partner may pass.
func (r *reading) pair(delimiter *parser.Delimiter) {
	last := len(r.unpaired) - 1
	if delimiter.CanClose {
		if last >= 0 && r.unpaired[last] == (mark{delimiter.Char, delimiter.OriginalLength, true}) {
			r.unpaired = r.unpaired[:last]
			return
		}
		r.steps -= len(r.unpaired)
	}
	r.unpaired = append(r.unpaired, mark{delimiter.Char, delimiter.OriginalLength, delimiter.CanOpen})
}

// closeBracket charges for reading the label that ends at a position.
func (r *reading) closeBracket(at int, lines *text.Segments) {
	if last := len(r.brackets) - 1; last >= 0 {
		r.steps -= at - r.brackets[last] + lines.Len()/8 + len(r.unpaired)
		r.brackets = r.brackets[:last]
	}
}

type metered struct{ parser.InlineParser }

func (m metered) Parse(parent ast.Node, block text.Reader, context parser.Context) ast.Node {
	state := context.(*reading)
	rest, at := block.PeekLine()
	if state.steps < 0 || isPunctuation(block.Source(), at.Start) || state.hasURLs && splitsURL(block.Source(), at.Start) {
		return nil
	}
	node := m.InlineParser.Parse(parent, block, context)
	lines := parent.Lines()
	switch delimiter, isDelimiter := node.(*parser.Delimiter); {
	case isDelimiter:
		state.pair(delimiter)
	case rest[0] == '`' && node != nil && node.Kind() != ast.KindCodeSpan,
		node == nil && bytes.HasPrefix(rest, []byte("](")):
		state.steps -= lines.At(lines.Len()-1).Stop - at.Start
	case node != nil && (rest[0] == '[' || rest[0] == '!'):
		state.brackets = append(state.brackets, at.Start)
	}
	if rest[0] == ']' {
		state.closeBracket(at.Start, lines)
	}
	return node
}

func (m metered) CloseBlock(parent ast.Node, block text.Reader, context parser.Context) {
	state := context.(*reading)
	state.unpaired, state.brackets = state.unpaired[:0], state.brackets[:0]
	if closer, ok := m.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, block, context)
	}
}

// isPunctuation reports whether the character at source[at] is part of the wording. Markdown would read the
// marks in 2*3*4 and in "3~4 or ~5" as emphasis, and so change the numbers.
func isPunctuation(source []byte, at int) bool {
	if at+1 == len(source) {
		return false
	}
	before, after := byte(' '), source[at+1]
	if at > 0 {
		before = source[at-1]
	}
	inWord, alone := util.IsAlphaNumeric(before) && util.IsAlphaNumeric(after), before == ' ' && after == ' '
	switch source[at] {
	case '_':
		return alone || inWord
	case '*':
		return alone || util.IsNumeric(before) && util.IsNumeric(after)
	case '~':
		return alone || inWord || before != '~' && (util.IsNumeric(after) || after == '/')
	}
	return false
}

// splitsURL reports whether the emphasis mark at source[at] is inside a bare URL, such as …/__init__.py.
func splitsURL(source []byte, at int) bool {
	const reach = 200
	if c := source[at]; c != '_' && c != '*' && c != '~' {
		return false
	}
	before := source[max(0, at-reach):at]
	scheme := bytes.LastIndex(before, []byte("://"))
	if scheme < 0 || bytes.ContainsAny(before[scheme:], " \t\n)>|`") {
		return false
	}
	after := bytes.TrimLeft(source[at:min(len(source), at+reach)], "_*~./-")
	return len(after) > 0 && util.IsAlphaNumeric(after[0])
}

type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, reader text.Reader, context parser.Context) (ast.Node, parser.State) {
	depth := 0
	for above := parent; above != nil; above = above.Parent() {
		depth++
	}
	if depth > maxOpenBlocks {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, context)
}

// Continue charges for each line at each depth, since blank lines keep a deep list open at a byte apiece.
func (s shallow) Continue(node ast.Node, reader text.Reader, context parser.Context) parser.State {
	state := context.(*reading)
	if state.steps -= stepsPerByte; state.steps < 0 {
		return parser.Close
	}
	return s.BlockParser.Continue(node, reader, context)
}

type guarded struct {
	parser.ParagraphTransformer
	affordable func(lines *text.Segments, source []byte) bool
}

func (g guarded) Transform(node *ast.Paragraph, reader text.Reader, context parser.Context) {
	if g.affordable(node.Lines(), reader.Source()) {
		g.ParagraphTransformer.Transform(node, reader, context)
	}
}

func fewLines(lines *text.Segments, source []byte) bool {
	if lines.Len() == 0 || lines.Len() > maxDefinitionLines {
		return false
	}
	return bytes.Contains(source[lines.At(0).Start:lines.At(lines.Len()-1).Stop], []byte("]:"))
}

// fewCells refuses a table whose short rows would be filled up with far more cells than were written.
func fewCells(lines *text.Segments, source []byte) bool {
	columns, length := 0, 0
	for i := range lines.Len() {
		row := source[lines.At(i).Start:lines.At(i).Stop]
		columns = max(columns, bytes.Count(row, []byte("|")))
		length += len(row)
	}
	return columns > 0 && columns*lines.Len() <= 2*length
}
