package scan

import (
	"errors"
	"slices"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// runner is a scan compiled into closures, which keep their buffers in themselves. It is for one run at a time.
type runner struct {
	*program
	// chunk is the one that is being read, and view what the run sees.
	chunk *slice.Body
	view  *view
	// frame has the request's variables. Its Unsure ends the run (V2).
	frame expr.Frame
	// binders take in a new view.
	binders []func()

	filters []filter
	// Either groups or ranking is set.
	groups  *groups
	ranking *ranking

	summarising summarising

	// reads and derived are what the closures use. joinKeys has the codes by which each join finds its rows.
	reads    slice.Fields
	derived  []derivation
	joinKeys []*vector
	vectors  int
	// matching is the source whose outer join's conditions are being compiled, or 0.
	matching int
	// mayFail is set if a filter or an output has to be worked out for every row, for the sake of its errors.
	mayFail  bool
	selected [batchRows]uint16
}

// derivation is a table over codes that a runner uses. A view has its pages at the same index.
type derivation struct {
	table derived
	// join is the index of the join that the table looks up, or -1.
	join int
}

// maxVectors bounds the buffers of a runner to a few megabytes.
const maxVectors = 400

var errTooLarge = errors.New("its expressions are too large")

func newRunner(p *program) (r *runner, err error) {
	r = &runner{program: p, joinKeys: make([]*vector, len(p.Joins))}
	if err := r.compileFilters(); err != nil {
		return nil, err
	}
	if p.Grouped {
		r.groups, err = r.compileGroups()
	} else {
		r.ranking, err = r.compileRanking()
	}
	return r, err
}

func (r *runner) buffer() []int64 { return make([]int64, batchRows) }

// isKept reports whether the runner reads only the rows that differ between its views.
func (r *runner) isKept() bool { return r.groups != nil && r.groups.kept }

func (r *runner) bind(v *view) {
	if r.view, r.frame.Variables = v, nil; v == nil {
		r.chunk = nil
		return
	}
	r.frame.Variables = v.variables
	for _, bind := range r.binders {
		bind()
	}
}

// use returns the index of a derived table's pages in a view.
func (r *runner) use(table derived, join int) int {
	index := slices.IndexFunc(r.derived, func(d derivation) bool { return d.table == table && d.join == join })
	if index < 0 {
		index, r.derived = len(r.derived), append(r.derived, derivation{table, join})
	}
	return index
}

// compileFilters puts those on the first table before the joins, since DuckDB works them out for rows that
// find no partner too.
func (r *runner) compileFilters() error {
	if err := r.addFilters(r.access.before); err != nil {
		return err
	}
	for i, join := range r.Joins {
		if join.Outer {
			continue
		}
		found, err := r.joined(i, nil, false)
		if err != nil {
			return err
		}
		r.filters = append(r.filters, found.filter())
	}
	return r.addFilters(r.access.after)
}

func (r *runner) addFilters(terms []*expr.Term) error {
	first, rest := r.split(terms)
	if len(rest) > 0 {
		// An AND works out all its parts.
		first, r.mayFail = append(first, expr.Call("and", rest[0].Type, rest...)), true
	}
	for _, t := range first {
		condition, err := r.number(t)
		if err != nil {
			return err
		}
		r.filters = append(r.filters, condition.filter())
	}
	return nil
}

func (v *vector) filter() filter {
	if v.keep != nil {
		return v.keep
	}
	return func(dst, rows slice.Rows) slice.Rows {
		dst, kept := dst[:len(rows)], 0
		for i, holds := range v.values(rows) {
			dst[kept] = rows[i]
			kept += int(holds & 1)
		}
		return dst[:kept]
	}
}

// passing returns those of a batch of the chunk's rows that pass the filters.
func (r *runner) passing(rows slice.Rows) slice.Rows {
	for _, keep := range r.filters {
		if len(rows) == 0 {
			break
		}
		rows = keep(r.selected[:], rows)
	}
	return rows
}

// batch returns the live rows of a segment, from a place on, that pass the filters.
func (r *runner) batch(s *segment, from int) slice.Rows {
	r.chunk = s.body
	return r.passing(s.dead.Skip(r.selected[:], slice.Span(from, min(from+batchRows, s.to))))
}
