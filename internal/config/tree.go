package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
)

type nodeKind int

const (
	emptyNode nodeKind = iota
	scalarNode
	listNode
	mappingNode
)

// node is a YAML value with aliases and merges resolved. A scalar is its text: the key's type says how to read it.
type node struct {
	kind   nodeKind
	line   int // of its key, if it has one
	size   int // nodes in it, with aliases written out
	text   string
	items  []*node
	keys   []string // in the file's order
	values map[string]*node
}

// Inside {…} and […], a bare ${NAME} is a syntax error and the parser splits a:b against YAML's rules,
// so those braces and colons pass it as private-use characters.
var (
	bareReference = regexp.MustCompile(`\$\{([\w:/.~-]+)\}`)
	innerColon    = regexp.MustCompile(`\b:\b`)
	unmask        = strings.NewReplacer("\uF8F0", "{", "\uF8F1", "}", "\uF8F2", ":")
	// quotedText is where the parser's messages repeat the file.
	quotedText = regexp.MustCompile(`(?s)\s*["'].{4,}["']`)
)

func parseTree(source []byte) (*node, error) {
	if len(source) > maxFileBytes {
		return nil, mistake{1, "the file is larger than 1 MiB: check that it is the right one"}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(source), "\uFEFF"))
	line := 0
	for content := range strings.Lines(text) {
		if line++; !utf8.ValidString(content) || strings.Contains(content, "\x00") {
			return nil, mistake{line, "this is not UTF-8 text: save the file as UTF-8"}
		}
	}
	text = bareReference.ReplaceAllString(text, "$$\uF8F0${1}\uF8F1")
	tokens := lexer.Tokenize(innerColon.ReplaceAllString(text, "\uF8F2"))
	if err := checkShape(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxMistake(err)
	}
	root := &node{line: 1}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.kind != emptyNode {
			return nil, mistake{lineOf(document.Body), "a second YAML document starts here: remove the --- above it"}
		}
		if root, err = (anchors{}).build(document.Body, 0); err != nil {
			return nil, err
		}
	}
	return root, nil
}

func syntaxMistake(err error) error {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		return mistake{1, "this is not valid YAML"}
	}
	cause := quotedText.ReplaceAllString(syntax.GetMessage(), "")
	return mistake{syntax.GetToken().Position.Line, "this is not valid YAML (" + cause + "): check its indentation, colons and quotes"}
}

func lineOf(source ast.Node) int { return source.GetToken().Position.Line }

// anchors holds the values that an alias can name.
type anchors map[string]*node

func (a anchors) build(source ast.Node, depth int) (*node, error) {
	built := &node{line: lineOf(source), size: 1}
	if depth > maxDepth {
		return nil, tooDeep(built.line)
	}
	switch source := source.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		value, err := a.build(source.Value, depth+1)
		a[source.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		value := a[source.Value.GetToken().Value]
		if value == nil {
			return nil, mistake{built.line, "this alias has no anchor above it: put text that starts with * in quotes"}
		}
		return value, nil
	case *ast.TagNode:
		if source.Start.Value != "!!str" {
			return nil, mistake{built.line, "YAML tags are not used here: put text that starts with ! in quotes"}
		}
		return a.build(source.Value, depth+1)
	case *ast.MappingKeyNode:
		return a.build(source.Value, depth+1)
	case *ast.SequenceNode:
		return built, a.buildList(built, source.Values, depth)
	case *ast.MappingNode:
		return built, a.buildMapping(built, source.Values, depth)
	case *ast.LiteralNode:
		built.kind, built.text = scalarNode, unmask.Replace(source.Value.Value)
	default:
		built.kind, built.text = scalarNode, unmask.Replace(source.GetToken().Value)
	}
	return built, nil
}

func (a anchors) buildChild(parent *node, source ast.Node, depth int) (*node, error) {
	child, err := a.build(source, depth+1)
	if err != nil {
		return nil, err
	}
	if parent.size += child.size; parent.size > maxNodes {
		return nil, mistake{lineOf(source), fmt.Sprintf("there are more than %d values, with aliases written out: use fewer", maxNodes)}
	}
	return child, nil
}

func (a anchors) buildList(list *node, sources []ast.Node, depth int) error {
	list.kind = listNode
	for _, source := range sources {
		item, err := a.buildChild(list, source, depth)
		if err != nil {
			return err
		}
		list.items = append(list.items, item)
	}
	return nil
}

func (a anchors) buildMapping(mapping *node, pairs []*ast.MappingValueNode, depth int) error {
	mapping.kind, mapping.values = mappingNode, map[string]*node{}
	var merged []*node
	for _, pair := range pairs {
		key, err := a.build(pair.Key, depth+1)
		if err != nil {
			return err
		}
		value, err := a.buildChild(mapping, pair.Value, depth)
		if err != nil {
			return err
		}
		switch earlier := mapping.values[key.text]; {
		case pair.Key.IsMergeKey() && value.kind == listNode:
			merged = append(merged, value.items...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case earlier != nil:
			return mistake{key.line, fmt.Sprintf("duplicate key %s, first written on line %d: keep one", showKey(key.text), earlier.line)}
		default:
			placed := *value
			placed.line = key.line
			mapping.add(key.text, &placed)
		}
	}
	for _, other := range merged {
		if other.kind != mappingNode {
			return mistake{mapping.line, "<< merges only mappings: give it the alias of one"}
		}
		for _, key := range other.keys {
			mapping.add(key, other.values[key])
		}
	}
	return nil
}

func (n *node) add(key string, value *node) {
	if n.values[key] == nil {
		n.keys, n.values[key] = append(n.keys, key), value
	}
}
