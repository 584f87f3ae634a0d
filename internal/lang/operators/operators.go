// Package operators rewrites Go's operators on tensors to the methods that they stand for.
//
// The type checker finds the operands' types, and refuses the operator. So a caller
// checks, rewrites, and checks again until nothing changes.
//
// Invariants:
//   - Only code that Go refuses is rewritten.
//   - Each operand is evaluated once, and calls are made in the order written.
package operators

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
)

// A Rewriter changes syntax in place, and remembers what was typed. Its zero value
// rewrites only as much as it takes to learn types.
type Rewriter struct {
	// Qualifier returns a name for package tensor or math, whatever shadows it.
	// Set it for code that is to run.
	Qualifier func(pos token.Pos, name string) *ast.Ident

	typed    map[ast.Node]ast.Node // what each made node replaced
	made     []ast.Node
	refusals []types.Error

	info *types.Info
	// inferred has the types of the variables that are defined by an operator's result.
	// Without it, each statement of a long formula would take one more check.
	inferred map[types.Object]types.Type
	results  map[ast.Expr]types.Type
	stalled  map[token.Pos]bool // an operand's type is unknown
}

// Rewrite rewrites the operators beneath the roots whose operands' types are known, and
// reports whether there were any. The info needs Types, Defs and Uses.
func (r *Rewriter) Rewrite(info *types.Info, roots ...ast.Node) bool {
	if r.typed == nil {
		r.typed = map[ast.Node]ast.Node{}
	}
	r.info, r.inferred, r.results = info, map[types.Object]types.Type{}, map[ast.Expr]types.Type{}
	r.stalled = map[token.Pos]bool{}
	before := len(r.made)
	for _, root := range roots {
		astutil.Apply(root, nil, func(c *astutil.Cursor) bool {
			if made := r.replacement(c); made != nil {
				r.typed[made], r.made = c.Node(), append(r.made, made)
				c.Replace(made)
			}
			return true
		})
	}
	return len(r.made) > before
}

func (r *Rewriter) replacement(c *astutil.Cursor) ast.Node {
	switch node := c.Node().(type) {
	case ast.Expr:
		if made := r.expression(node, c.Parent()); made != nil {
			return made
		}
	case ast.Stmt:
		r.infer(node)
		if r.Qualifier == nil {
			return nil
		}
		if made := r.statement(node); made != nil {
			return fitted(made, c)
		}
	}
	return nil
}

// Undo puts back what was typed beneath a root.
func (r *Rewriter) Undo(root ast.Node) {
	if len(r.made) == 0 {
		return
	}
	astutil.Apply(root, func(c *astutil.Cursor) bool {
		if r.typed[c.Node()] == nil {
			return true
		}
		typed := r.original(c.Node())
		r.Undo(typed)
		c.Replace(typed)
		return false
	}, nil)
}

func (r *Rewriter) original(node ast.Node) ast.Node {
	for r.typed[node] != nil {
		node = r.typed[node]
	}
	return node
}

// Faults corrects the errors of the last check. It adds those that the rewritten code no
// longer shows, and drops the refusal of an operator whose operand is at fault.
func (r *Rewriter) Faults(fset *token.FileSet, errors []types.Error) []types.Error {
	causes := slices.DeleteFunc(slices.Clone(errors), func(err types.Error) bool {
		return r.stalled[err.Pos] && (strings.HasPrefix(err.Msg, "cannot index") || strings.HasPrefix(err.Msg, "cannot assign to"))
	})
	if len(causes) > 0 {
		errors = causes
	}
	for _, refusal := range r.refusals {
		refusal.Fset = fset
		errors = append(errors, refusal)
	}
	return errors
}

func (r *Rewriter) refuse(at ast.Node, message string) {
	refusal := types.Error{Pos: r.original(at).Pos(), Msg: message}
	if !slices.Contains(r.refusals, refusal) {
		r.refusals = append(r.refusals, refusal)
	}
}

// AsTyped words an error in rewritten code as one in what the user typed.
func (r *Rewriter) AsTyped(err types.Error) types.Error {
	const reach = 2000 // bytes; printing every expression of a long cell would be slow
	for _, made := range slices.Backward(r.made) {
		call, isCall := made.(*ast.CallExpr)
		if !isCall || call.Lparen < err.Pos-reach || call.Lparen > err.Pos+reach {
			continue
		}
		text, typed := types.ExprString(call), r.typed[made].(ast.Expr)
		if call.Pos() == err.Pos && strings.Contains(err.Msg, text) {
			err.Pos = typed.Pos()
		}
		if _, isBinary := r.original(typed).(*ast.BinaryExpr); !isBinary {
			err.Msg = strings.Replace(err.Msg, "argument to "+types.ExprString(call.Fun), "a tensor's index", 1)
		}
		err.Msg = strings.ReplaceAll(err.Msg, text, types.ExprString(typed))
	}
	return err
}
