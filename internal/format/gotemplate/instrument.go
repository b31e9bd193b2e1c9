package gotemplate

import (
	"bytes"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// text/template cannot be cancelled or limited, so calls to these functions are added to each parsed template.
const (
	hookPrint = "slipwayPrint" // last in each action that prints
	hookLoop  = "slipwayLoop"  // first in each iteration of a range
	hookEnter = "slipwayEnter" // first in each template
	hookLeave = "slipwayLeave" // last in each template
)

func (r *renderer) hooks() template.FuncMap {
	return template.FuncMap{
		hookPrint: r.print,
		hookLoop:  func() (string, error) { return "", r.budget.step() },
		hookEnter: func() (string, error) { return "", r.budget.enter() },
		hookLeave: func() string { r.budget.depth--; return "" },
	}
}

func (r *renderer) print(line int, value any) (string, error) {
	if line > 0 && r.budget.depth == 1 {
		r.out.current = int32(line)
	}
	if value == nil {
		return "", nil
	}
	if _, err := measure(value); err != nil {
		return "", err
	}
	return r.escaper.print(value), nil
}

// parse adds a file's templates to r.set, with the hooks.
func (r *renderer) parse(name, text string) error {
	text, err := yamlfile.Text(name, []byte(text))
	if err != nil {
		return err
	}
	if err := checkNesting(name, text); err != nil {
		return err
	}
	known := map[*parse.Tree]bool{}
	for _, t := range r.set.Templates() {
		known[t.Tree] = true
	}
	if _, err := r.set.New(name).Parse(text); err != nil {
		return err
	}
	file := &instrumenter{}
	if name == r.name {
		file.literals = r.out.literals
		for i := range len(text) {
			if text[i] == '\n' {
				file.newlines = append(file.newlines, i)
			}
		}
	}
	for _, t := range r.set.Templates() {
		if t.Tree != nil && !known[t.Tree] {
			file.list(t.Root)
			t.Root.Nodes = append([]parse.Node{call(hookEnter, t.Root.Pos)}, append(t.Root.Nodes, call(hookLeave, t.Root.Pos))...)
		}
	}
	return nil
}

var blockWord = regexp.MustCompile(`\{\{-?\s*(if|range|with|block|define|else\s+(?:if|with)|end)\b`)

// checkNesting protects the stack of the template parser, which recurses once for each open block and each "else if".
func checkNesting(name, text string) error {
	const maxBranches = 1000
	var open []int
	for _, m := range blockWord.FindAllStringSubmatch(text, -1) {
		switch word := m[1]; {
		case word[0] != 'e':
			open = append(open, 0)
		case len(open) == 0:
		case word == "end":
			open = open[:len(open)-1]
		default:
			open[len(open)-1]++
		}
		if len(open) > maxDepth || len(open) > 0 && open[len(open)-1] > maxBranches {
			return problem.At(name, 0, "blocks are nested past the limit of %d levels, or of %d branches", maxDepth, maxBranches)
		}
	}
	return nil
}

// instrumenter adds the hooks to one file. literals and newlines are set only for the main file.
type instrumenter struct {
	literals map[*byte]int32
	newlines []int
}

func (f *instrumenter) line(pos parse.Pos) int {
	if f.literals == nil {
		return 0
	}
	return 1 + sort.SearchInts(f.newlines, int(pos))
}

func (f *instrumenter) list(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			if f.literals != nil && len(n.Text) > 0 {
				f.literals[&n.Text[0]] = int32(f.line(n.Pos))
			}
		case *parse.ActionNode:
			f.action(n)
		case *parse.IfNode:
			f.list(n.List)
			f.list(n.ElseList)
		case *parse.WithNode:
			f.list(n.List)
			f.list(n.ElseList)
		case *parse.RangeNode:
			f.list(n.List)
			f.list(n.ElseList)
			n.List.Nodes = append([]parse.Node{call(hookLoop, n.Pos)}, n.List.Nodes...)
		}
	}
}

func (f *instrumenter) action(n *parse.ActionNode) {
	// A string constant is trusted, even if an untrusted string happens to equal it.
	_, constant := n.Pipe.Cmds[0].Args[0].(*parse.StringNode)
	if len(n.Pipe.Decl) > 0 || constant && len(n.Pipe.Cmds) == 1 {
		return
	}
	line := f.line(n.Pos)
	number := &parse.NumberNode{NodeType: parse.NodeNumber, Pos: n.Pos, IsInt: true, Int64: int64(line), Text: strconv.Itoa(line)}
	n.Pipe.Cmds = append(n.Pipe.Cmds, command(hookPrint, n.Pos, number))
}

func command(name string, pos parse.Pos, args ...parse.Node) *parse.CommandNode {
	function := parse.NewIdentifier(name).SetPos(pos)
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: pos, Args: append([]parse.Node{function}, args...)}
}

func call(name string, pos parse.Pos) parse.Node {
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Pos: pos, Cmds: []*parse.CommandNode{command(name, pos)}}
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: pos, Pipe: pipe}
}

// recorder collects the output, and the template line that produced each line of it.
type recorder struct {
	text  strings.Builder
	lines []int32
	// literals maps the first byte of each text node in the main file to its line. text/template passes the node's own
	// slice to Write, so the address identifies it.
	literals map[*byte]int32
	// current is the line of the action that is being printed.
	current int32
	started bool // This is true once the last line has more than white space.
}

func newRecorder() *recorder { return &recorder{literals: map[*byte]int32{}, current: 1} }

func (r *recorder) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	line, literal := r.literals[&p[0]]
	if literal {
		r.current = line
	}
	for piece := range bytes.Lines(p) {
		if len(r.lines) == 0 {
			r.lines = append(r.lines, r.current)
		}
		if !r.started {
			r.lines[len(r.lines)-1], r.started = r.current, len(bytes.TrimSpace(piece)) > 0
		}
		if piece[len(piece)-1] == '\n' {
			if literal {
				r.current++
			}
			r.lines, r.started = append(r.lines, r.current), false
		}
	}
	return r.text.Write(p)
}

// sourceLine returns the line of the template that wrote a line of the output.
func (r *recorder) sourceLine(line int) int {
	if line < 1 || len(r.lines) == 0 {
		return line
	}
	return int(r.lines[min(line, len(r.lines))-1])
}
