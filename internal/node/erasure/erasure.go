// Package erasure rids a server of every stored byte of the rows that have been deleted or replaced.
//
// The leader erases: it brings the views up to date, and rewrites the lake. The manifest then tells every node to scrub
// what it has derived. A file in the derived data says how far that has come, so a restart goes on with it.
package erasure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/store"
	"tarn/sqlexec"
	"tarn/sqlexec/slice"
)

// Config is a node's parts.
type Config struct {
	Store    *store.Store
	Executor *sqlexec.Executor
	Slices   *slice.Set
	Logger   *slog.Logger
}

// Eraser is safe for concurrent use.
type Eraser struct {
	Config
	erasing, scrubbing *wait.Lock
	// scrubbed is guarded by scrubbing.
	scrubbed store.Erasures
	end      context.CancelFunc
	workers  sync.WaitGroup
}

// lookEvery is how soon a follower scrubs, and a table that is due is erased. After a failure the pause is longer.
const lookEvery, pauseAfterFailure = 250 * time.Millisecond, 30 * time.Second

// Start starts the work in the background.
func Start(config Config) *Eraser {
	e := &Eraser{Config: config, erasing: wait.NewLock(), scrubbing: wait.NewLock()}
	// If the file is missing or damaged, all is scrubbed once more.
	if stored, err := os.ReadFile(e.path()); err == nil && json.Unmarshal(stored, &e.scrubbed) != nil {
		e.scrubbed = nil
	}
	var ctx context.Context
	ctx, e.end = context.WithCancel(context.Background())
	for _, work := range []func(context.Context) error{e.scrub, e.eraseDue} {
		e.workers.Go(func() {
			for pause := lookEvery; wait.For(ctx, pause) == nil; {
				pause = lookEvery
				if err := work(ctx); err != nil && ctx.Err() == nil {
					e.Logger.Error("deleted rows could not be erased, which will be tried again", "cause", err)
					pause = pauseAfterFailure
				}
			}
		})
	}
	return e
}

// Close stops the work in the background.
func (e *Eraser) Close() {
	e.end()
	e.workers.Wait()
}

func (e *Eraser) path() string { return filepath.Join(e.Store.DerivedDir(), "erased.json") }

// Erase erases some tables and the views of them, or with nil everything. It returns once this node has scrubbed.
func (e *Eraser) Erase(ctx context.Context, tables []schema.TableID) (err error) {
	defer fault.Recover(&err)
	if err := e.erasing.Acquire(ctx); err != nil {
		return err
	}
	defer e.erasing.Release()
	began, head := time.Now(), e.Store.Head()
	if tables == nil {
		tables = append(tables, store.AllTables)
		for _, table := range head.Catalog.Tables {
			tables = append(tables, table.ID)
		}
	}
	// Each view comes after those that it reads.
	var failures error
	for _, view := range head.Catalog.Materialized {
		isErased := func(id schema.TableID) bool { return slices.Contains(tables, id) }
		if !isErased(view.ID) && !slices.ContainsFunc(view.Materialized.Sources, isErased) {
			continue
		}
		if err := e.Executor.Views.Refresh(ctx, view); err != nil {
			failures = errors.Join(failures, fmt.Errorf("materialized view %q may still hold deleted rows; mend or drop it, and run VACUUM FULL again: %w", view.Name, err))
		}
		if tables = append(tables, view.ID); view.IsKept() {
			tables = append(tables, view.Materialized.State)
		}
	}
	if failures != nil {
		return failures
	}
	slices.Sort(tables)
	if err := e.Store.Erase(ctx, began, head, slices.Compact(tables)); err != nil {
		return err
	}
	return e.scrub(ctx)
}

// eraseDue starts when half of a table's time has passed since its last erasure began, which leaves the other half for the work.
func (e *Eraser) eraseDue(ctx context.Context) error {
	var due []schema.TableID
	head := e.Store.Head()
	for _, table := range head.Tables {
		last, within := head.Erasures()[table.ID], table.Options.EraseWithin
		if within > 0 && last.Version != table.Version.Commit && time.Since(time.Unix(0, last.At)) >= within/2 {
			due = append(due, table.ID)
		}
	}
	if due == nil || e.Store.Role.Follows() {
		return nil
	}
	err := e.Erase(ctx, due)
	if err == nil || len(due) == 1 {
		return err
	}
	// One table's failure must not keep the others' rows.
	var failures error
	for _, id := range due {
		failures = errors.Join(failures, e.Erase(ctx, []schema.TableID{id}))
	}
	return failures
}

// scrub follows the erasures that this node has not.
func (e *Eraser) scrub(ctx context.Context) (err error) {
	defer fault.Recover(&err)
	if err := e.scrubbing.Acquire(ctx); err != nil {
		return err
	}
	defer e.scrubbing.Release()
	var tables []schema.TableID
	erasures := e.Store.Head().Erasures()
	for id, erasure := range erasures {
		if e.scrubbed[id] != erasure {
			tables = append(tables, id)
		}
	}
	if tables == nil {
		return nil
	}
	if err := e.Store.Scrub(ctx, tables); err != nil {
		return err
	}
	if err := cmp.Or(e.Slices.Drop(ctx, tables), e.Executor.Replica.StartAnew(ctx)); err != nil {
		return err
	}
	stored, err := json.Marshal(erasures)
	if e.scrubbed = erasures; err != nil {
		return err
	}
	return os.WriteFile(e.path(), stored, 0o600)
}
