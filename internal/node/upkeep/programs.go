package upkeep

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/memory"
	"tarn/internal/base/version"
	"tarn/sqlexec"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
	"tarn/sqlexec/scan"
	"tarn/sqlexec/slice"
	"tarn/sqlexec/slots"
)

// program answers, from slices, the requests of one shape that are of one class and agree where it is pinned.
type program struct {
	template *slots.Template
	query    *scan.Query
	pinned   []int
	// refusal is set, and the two above are not, if there can be no such program.
	refusal error
	made    version.Instant
}

// A refusal may be due to a value or to the moment, so it is tried again after this long.
const refusalLasts = time.Minute

func (p *program) isUsable() bool {
	if p.refusal != nil {
		return time.Duration(version.Now()-p.made) < refusalLasts
	}
	return !p.query.Dropped()
}

// programs compiles programs and remembers them.
type programs struct {
	executor *sqlexec.Executor
	engine   *scan.Engine
	// pins has, for each class, the sets of inputs that its programs are pinned on. There is rarely more than one.
	pins  *memory.Cache[[][]int]
	byKey *memory.Cache[*program]
}

const maxPinSets = 4

func classKey(dst []byte, q *Query) []byte {
	dst = append(binary.AppendUvarint(dst, q.serial), byte(len(q.Settings.Zone)))
	return q.inputs.AppendClass(append(dst, q.Settings.Zone...), q.request())
}

func programKey(class []byte, q *Query, pinned []int) []byte {
	key := binary.AppendUvarint(class, uint64(len(pinned)))
	for _, index := range pinned {
		key = binary.AppendUvarint(key, uint64(index))
	}
	return q.inputs.AppendValues(key, pinned, q.request())
}

func (q *Query) request() slots.Request {
	return slots.Request{Statement: q.Statement, Params: q.Settings.Params}
}

// find returns nil if there is no program for the query.
func (p *programs) find(q *Query) *program {
	var buffer [128]byte
	class := classKey(buffer[:0], q)
	for _, pinned := range p.pins.Get(class) {
		if found := p.byKey.Get(programKey(class, q, pinned)); found != nil && found.isUsable() {
			return found
		}
	}
	return nil
}

// compile fails only for a passing cause.
func (p *programs) compile(ctx context.Context, q *Query) (*program, error) {
	made := &program{made: version.Now()}
	bound, err := slots.Bind(ctx, p.executor, q.Plan, q.inputs, q.Statement, q.Settings)
	if err == nil {
		made.query, err = p.engine.Compile(ctx, q.Plan, bound.Root, bound.Columns, bound.Compiler, q.Settings.Zone)
		made.template, made.pinned = bound.Template, bound.Finish()
	} else {
		// It may be one value that does not bind.
		for i := range q.inputs {
			made.pinned = append(made.pinned, i)
		}
	}
	switch kind, _ := fault.Classify(err); {
	case err == nil:
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case kind == fault.Invalid:
		made.refusal = errors.New("a constant in it cannot be worked out by itself")
	case kind != fault.Internal || isPassing(err):
		return nil, err
	default:
		made.refusal = err
	}
	if made.refusal != nil {
		made.template, made.query = nil, nil
	}
	return made, nil
}

// isPassing reports an error of no kind that says nothing of the query.
func isPassing(err error) bool {
	return errors.Is(err, instance.ErrRetry) || errors.Is(err, instance.ErrReopened) ||
		errors.Is(err, slice.ErrDropped) || errors.As(err, new(*replica.FilesChanged))
}

// What a program takes, and more for each token of its query.
const programBytes, tokenBytes = 8 << 10, 256

func (p *programs) keep(q *Query, made *program) {
	class := classKey(nil, q)
	sets := p.pins.Get(class)
	if !slices.ContainsFunc(sets, func(set []int) bool { return slices.Equal(set, made.pinned) }) {
		sets = append([][]int{made.pinned}, sets[:min(len(sets), maxPinSets-1)]...)
		p.pins.Put(class, sets, maxPinSets*(64+8*len(q.inputs)))
	}
	p.byKey.Put(programKey(class, q, made.pinned), made, programBytes+tokenBytes*q.Statement.Len())
}

// dropUnusable lets go of the tables that programs would otherwise keep in memory.
func (p *programs) dropUnusable() {
	p.byKey.DeleteFunc(func(each *program) bool { return !each.isUsable() })
}
