package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/linalg"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

func (o Solve) GPU(r *Run)     { r.factor(o.nameInErrors(), cuda.Solve, o.limit(r.In[0].Spec)) }
func (o Det) GPU(r *Run)       { r.factor(o.Name(), cuda.Det, 0) }
func (o cofactors) GPU(r *Run) { r.factor(o.Name(), cuda.Cofactors, 0) }
func (o Cholesky) GPU(r *Run)  { r.factor(o.Name(), cuda.Cholesky, 0) }
func (o QR) GPU(r *Run)        { r.factor(o.Name(), cuda.QR, 0) }
func (o Eigh) GPU(r *Run)      { r.factor(o.Name(), cuda.Eigh, 0) }
func (o SVD) GPU(r *Run)       { r.factor(o.Name(), cuda.SVD, 0) }

func (Solve) GPUWorkspace(in, _ []array.Spec) int64     { return cuda.Solve.Workspace(in) }
func (Det) GPUWorkspace(in, _ []array.Spec) int64       { return cuda.Det.Workspace(in) }
func (cofactors) GPUWorkspace(in, _ []array.Spec) int64 { return cuda.Cofactors.Workspace(in) }
func (Cholesky) GPUWorkspace(in, _ []array.Spec) int64  { return cuda.Cholesky.Workspace(in) }
func (QR) GPUWorkspace(in, _ []array.Spec) int64        { return cuda.QR.Workspace(in) }
func (Eigh) GPUWorkspace(in, _ []array.Spec) int64      { return cuda.Eigh.Workspace(in) }
func (SVD) GPUWorkspace(in, _ []array.Spec) int64       { return cuda.SVD.Workspace(in) }

// factor words a flaw as the CPU does.
func (r *Run) factor(name string, f cuda.Factoring, limit float64) {
	flaw := f.Run(r.Stream, r.Out, r.In, limit, r.GPUWork)
	at := linalg.Space{Op: name, Batch: matricesOf(r.In[0].Spec).batch, Index: int(flaw.Matrix)}
	switch flaw.Kind {
	case cuda.NotFinite:
		at.Fail(linalg.NotFinite)
	case cuda.RightSideNotFinite:
		at.Fail(linalg.RightSideNotFinite)
	case cuda.Singular:
		at.Fail(linalg.Singular)
	case cuda.NearlySingular:
		at.Fail(linalg.NearlySingular, flaw.Values[0])
	case cuda.NotSymmetric:
		at.Fail(linalg.NotSymmetric, flaw.Column, flaw.Row, flaw.Values[0], flaw.Row, flaw.Column, flaw.Values[1])
	case cuda.NotPositiveDefinite:
		at.Fail(linalg.NotPositiveDefinite)
	case cuda.NoConvergence:
		at.Fail(linalg.NoConvergence)
	}
}
