package sqlexec

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/lake"
	"tarn/lake/filetype"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
	"tarn/sqlexec/write"
)

// Deprecated: use filetype.Of.
func FileTypeOf(shape *lake.Shape, position int) FileType { return filetype.Of(shape, position) }

// Deprecated: use filetype.Type.
type FileType = filetype.Type

// Deprecated: use instance.Settings.
type Settings = instance.Settings

// Deprecated: use instance.Sink.
type Sink = instance.Sink

// Deprecated: use instance.Runner.
type Runner = instance.Runner

// Deprecated: use analyze.Plan.
type Plan = analyze.Plan

// Deprecated: use analyze.Node.
type Node = analyze.Node

// Deprecated: use analyze.Keys.
type Keys = analyze.Keys

// Deprecated: use analyze.Param.
type Param = analyze.Param

// Deprecated: use analyze.Signature.
type Signature = analyze.Signature

// Deprecated: use replica.Reading.
type Reading = replica.Reading

// Deprecated: use replica.FilesChanged.
type FilesChanged = replica.FilesChanged

// Deprecated: use write.Written.
type Written = write.Written

// Deprecated: use filetype.Inspected.
var Inspected = filetype.Inspected

// Deprecated: use instance.ErrRetry.
var ErrRetry = instance.ErrRetry

// Deprecated: use instance.ErrReopened.
var ErrReopened = instance.ErrReopened

// Deprecated: use instance.WithRunLimit.
var WithRunLimit = instance.WithRunLimit

// Deprecated: use analyze.ErrUnbindable.
var ErrUnbindable = analyze.ErrUnbindable

// Deprecated: use analyze.Explained.
var Explained = analyze.Explained

// Deprecated: use Analyzer.Query.
func (e *Executor) Analyze(ctx context.Context, catalog *schema.Catalog, query sqltext.Statement) (*Plan, error) {
	return e.Analyzer.Query(ctx, catalog, query)
}

// Deprecated: use Analyzer.Bind.
func (e *Executor) Bind(ctx context.Context, plan *Plan, query sqltext.Statement, settings Settings, use func(Node, Runner) error) error {
	return e.Analyzer.Bind(ctx, plan, query, settings, use)
}

// Deprecated: use Analyzer.Describe.
func (e *Executor) Describe(ctx context.Context, plan *Plan, query string, settings Settings) ([]schema.Field, error) {
	return e.Analyzer.Describe(ctx, plan, query, settings)
}

// Deprecated: use Analyzer.Evaluate.
func (e *Executor) Evaluate(ctx context.Context, catalog *schema.Catalog, zone string, use func(Runner) error) error {
	return e.Analyzer.Evaluate(ctx, catalog, zone, use)
}

// Deprecated: use Analyzer.SignatureOfQuery.
func (e *Executor) SignatureOfQuery(ctx context.Context, plan *Plan, query sqltext.Statement, params []Param) (Signature, error) {
	return e.Analyzer.SignatureOfQuery(ctx, plan, query, params)
}

// Deprecated: use Analyzer.SignatureOfWrite.
func (e *Executor) SignatureOfWrite(ctx context.Context, catalog *schema.Catalog, statement sqltext.Statement, params []Param) (Signature, error) {
	return e.Analyzer.SignatureOfWrite(ctx, catalog, statement, params)
}

// Deprecated: use Mirror.CheckZone.
func (e *Executor) CheckZone(zone string) error {
	return e.Mirror.CheckZone(zone)
}

// Deprecated: use Replica.Check.
func (e *Executor) Check(ctx context.Context, table schema.TableID) error {
	return e.Replica.Check(ctx, table)
}

// Deprecated: use Replica.Copy.
func (e *Executor) Copy(ctx context.Context, table schema.TableID) error {
	return e.Replica.Copy(ctx, table)
}

// Deprecated: use Replica.Inspect.
func (e *Executor) Inspect(ctx context.Context, files []*lake.AttachedFile) error {
	return e.Replica.Inspect(ctx, files)
}

// Deprecated: use Replica.ColumnsOf.
func (e *Executor) ColumnsOf(ctx context.Context, files []*lake.AttachedFile) ([]schema.Field, error) {
	return e.Replica.ColumnsOf(ctx, files)
}

// Deprecated: use Replica.ShapeOf.
func (e *Executor) ShapeOf(ctx context.Context, file *lake.AttachedFile) (*lake.Shape, error) {
	return e.Replica.ShapeOf(ctx, file)
}

// Deprecated: use Replica.ReadAttached.
func (e *Executor) ReadAttached(ctx context.Context, table *schema.Table, attached *lake.Attachment, ids *roaring64.Bitmap, visit lake.Visitor) error {
	return e.Replica.ReadAttached(ctx, table, attached, ids, visit)
}

// Deprecated: use Writer.Define.
func (e *Executor) Define(ctx context.Context, statement sqltext.Statement, settings Settings) (Written, error) {
	return e.Writer.Define(ctx, statement, settings)
}

// Deprecated: use Writer.AddKey.
func (e *Executor) AddKey(ctx context.Context, name string, key []string) (Written, error) {
	return e.Writer.AddKey(ctx, name, key)
}

// Deprecated: use Writer.Expire.
func (e *Executor) Expire(ctx context.Context) error {
	return e.Writer.Expire(ctx)
}

// Deprecated: use Mirror.Defaults.
type Defaults struct {
	Executor *Executor
	Context  context.Context
	Table    *schema.Table
	Zone     string

	next func(int) ([]byte, error)
}

// Deprecated: use Mirror.Defaults.
func (d *Defaults) Next(position int) ([]byte, error) {
	if d.next == nil {
		d.next = d.Executor.Mirror.Defaults(d.Context, d.Table, d.Zone)
	}
	return d.next(position)
}
