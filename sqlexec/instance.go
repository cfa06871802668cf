package sqlexec

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/duck"
)

// databaseName is what both instances call the database that users see.
const databaseName = "tarn"

// instance is one DuckDB, whose catalog follows the store's.
type instance struct {
	executor *Executor
	db       *duck.DB
	users    sync.WaitGroup
	idle     chan *session
	// failed asks for a new instance, and damaged for a new file as well.
	failed, damaged atomic.Bool

	// removed counts the rows whose room a checkpoint would give back.
	removed atomic.Uint64

	// describe lists the objects that stand for a table.
	describe func(*schema.Table) []object
	// declared is nil while the catalog is being changed.
	declared atomic.Pointer[declared]
	// declaring is a lock that a waiter can leave. It guards the fields below it.
	declaring chan struct{}
	// objects maps the drop statement of each object that exists to its create statement.
	objects map[string]string
	copies  map[string]*tableCopy
}

type object struct{ create, drop string }

// declared is the catalog that an instance has.
type declared struct {
	catalog *schema.Catalog
	// broken says why each view that no longer binds does not.
	broken map[*schema.View]error
	copies map[schema.TableID]*tableCopy
}

func (e *Executor) openInstance(path string, memoryBytes int64, threads int, describe func(*schema.Table) []object) (*instance, error) {
	db, err := duck.Open(map[string]string{
		"autoinstall_known_extensions": "false", "autoload_known_extensions": "false",
		"memory_limit": strconv.FormatInt(memoryBytes, 10) + "B", "threads": strconv.Itoa(threads),
		// A checkpoint rewrites every row group with deletions, so it is left to the background.
		"checkpoint_threshold": strconv.FormatInt(memoryBytes/2, 10) + "B",
		// With this, BEGIN alone pins what a transaction will read.
		"immediate_transaction_mode": "true",
	})
	if err != nil {
		return nil, err
	}
	conn, err := db.Connect()
	if err == nil {
		attach, spill, readable := "':memory:' AS "+databaseName, "", []string{}
		if path != "" {
			// The file needs no log of its own: after a crash it is as of its last checkpoint (X4).
			attach, spill = sqltext.Quote(path)+" AS "+databaseName+" (TYPE duckdb, RECOVERY_MODE no_wal_writes)", e.spillDir()
			readable = append(readable, e.config.AttachDirs...)
		}
		err = conn.Exec("ATTACH " + attach + "; USE " + databaseName + `; DETACH memory;
			SET temp_directory = ` + sqltext.Quote(spill) + `; SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';
			SET allowed_directories = ` + listLiteral("VARCHAR", readable) + `;
			SET allowed_configs = ['TimeZone', 'schema', 'search_path']; SET enable_external_access = false; SET lock_configuration = true`)
		conn.Close()
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return &instance{
		executor: e, db: db, idle: make(chan *session, 16), describe: describe,
		declaring: make(chan struct{}, 1), objects: map[string]string{},
	}, nil
}

func (in *instance) close() {
	in.users.Wait()
	for len(in.idle) > 0 {
		(<-in.idle).Close()
	}
	in.db.Close()
}

// session is a connection that is lent out.
type session struct {
	*duck.Conn
	instance      *instance
	zone          string
	inTransaction bool
	// variables lists those to reset.
	variables []string
}

func (in *instance) connect() (*session, error) {
	select {
	case s := <-in.idle:
		return s, nil
	default:
	}
	conn, err := in.db.Connect()
	if err != nil {
		return nil, err
	}
	if err := conn.Exec("USE " + databaseName); err != nil {
		conn.Close()
		return nil, err
	}
	return &session{Conn: conn, instance: in}, nil
}

// release rolls back whatever the session has done (X3).
func (s *session) release() {
	undo := ""
	if s.inTransaction {
		undo = "ROLLBACK;"
	}
	for _, name := range s.variables {
		undo += "RESET VARIABLE " + name + ";"
	}
	if undo == "" || s.Exec(undo) == nil {
		s.inTransaction, s.variables = false, nil
		select {
		case s.instance.idle <- s:
			return
		default:
		}
	}
	s.Close()
}

// begin starts a transaction that sees this catalog (X2). An empty zone is UTC.
func (in *instance) begin(wanted *declared, zone, mode string) (*session, error) {
	s, err := in.connect()
	if err != nil {
		return nil, err
	}
	if err = s.setZone(zone); err == nil {
		s.inTransaction = true
		err = s.Exec("BEGIN TRANSACTION " + mode)
	}
	if err == nil && wanted != nil && in.declared.Load() != wanted {
		err = ErrRetry
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

const (
	readOnly  = "READ ONLY"
	readWrite = "READ WRITE"
)

func (s *session) setZone(zone string) error {
	if zone == "" {
		zone = "UTC"
	}
	if zone == s.zone {
		return nil
	}
	if strings.ContainsRune(zone, 0) || s.Exec("SET SESSION TimeZone = "+sqltext.Quote(zone)) != nil {
		if err := s.Exec("SELECT 1"); err != nil {
			return err
		}
		return fault.Bad(fault.StateBadParameter, "%q is not a time zone; give a name such as Europe/Oslo", fault.Excerpt(zone))
	}
	s.zone = zone
	return nil
}

// declare brings the instance to a catalog that includes wanted, or returns ErrRetry if the newest does not.
func (in *instance) declare(ctx context.Context, wanted *schema.Catalog) (*declared, error) {
	if current := in.declared.Load(); current != nil && current.catalog.Includes(wanted) {
		return current, nil
	}
	select {
	case in.declaring <- struct{}{}:
		defer func() { <-in.declaring }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if current := in.declared.Load(); current != nil && current.catalog.Includes(wanted) {
		return current, nil
	}
	catalog := in.executor.store.Head().Catalog
	if !catalog.Includes(wanted) {
		return nil, ErrRetry
	}
	s, err := in.connect()
	if err != nil {
		return nil, err
	}
	defer s.release()
	in.declared.Store(nil)
	next := &declared{catalog: catalog}
	if err := in.declareTables(s, catalog); err != nil {
		return nil, err
	}
	if next.broken, err = in.declareViews(s, catalog.Views); err != nil {
		return nil, err
	}
	next.copies = in.carryCopies(catalog)
	in.declared.Store(next)
	return next, nil
}

// declareTables also drops every user's view, since what a view means depends on the tables.
func (in *instance) declareTables(s *session, catalog *schema.Catalog) error {
	var wanted []object
	unwanted := maps.Clone(in.objects)
	for _, table := range catalog.Tables {
		for _, o := range in.describe(table) {
			if in.objects[o.drop] == o.create {
				delete(unwanted, o.drop)
			} else {
				wanted = append(wanted, o)
			}
		}
	}
	for drop := range unwanted {
		if err := s.Exec(drop); err != nil {
			return err
		}
		delete(in.objects, drop)
	}
	for _, o := range wanted {
		in.objects[o.drop] = ""
		if err := s.Exec(o.create); err != nil {
			return err
		}
		in.objects[o.drop] = o.create
	}
	return nil
}

// declareViews finds the order in which views depend on one another by trying.
func (in *instance) declareViews(s *session, views []*schema.View) (map[*schema.View]error, error) {
	broken := map[*schema.View]error{}
	for progress := true; progress; {
		var waiting []*schema.View
		for _, view := range views {
			in.objects[dropView(view.Name)] = ""
			delete(broken, view)
			if err := s.Run(context.Background(), createView(view), nil); err != nil {
				broken[view], waiting = err, append(waiting, view)
			}
		}
		progress, views = len(waiting) < len(views), waiting
	}
	// A broken view is still listed. Analysis refuses to read it.
	for _, view := range views {
		if err := s.Exec("CREATE VIEW " + schema.Quote(view.Name) + " AS SELECT NULL::BOOLEAN AS broken"); err != nil {
			return nil, err
		}
	}
	return broken, nil
}

func dropView(name string) string { return "DROP VIEW IF EXISTS main." + schema.Quote(name) }

func createView(view *schema.View) string {
	columns := ""
	if len(view.Columns) > 0 {
		columns = "(" + quoteAll(view.Columns) + ")"
	}
	return fmt.Sprintf("CREATE VIEW %s%s AS %s", schema.Quote(view.Name), columns, view.Query)
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = schema.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// columnList spells a table's columns with their defaults, as they were declared or for the replica.
func columnList(table *schema.Table, asDeclared bool) string {
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		columns[i] = schema.Quote(column.Name) + " " + column.Type.String()
		// A constant was settled when it was declared, and a statement's time zone must not move it.
		if !asDeclared && column.Type.Kind == schema.TimestampTZ && column.DefaultField != nil && row.At(column.DefaultField, 0) != nil {
			column.Default = sqltext.Quote(string(row.AppendText(nil, &column.Type, row.At(column.DefaultField, 0))))
		}
		if column.Default != "" {
			columns[i] += " DEFAULT (" + column.Default + ")"
		}
		if column.NotNull && asDeclared {
			columns[i] += " NOT NULL"
		}
	}
	return strings.Join(columns, ", ")
}

func primaryKey(table *schema.Table) string {
	if !table.Keyed() {
		return ""
	}
	return ", PRIMARY KEY (" + quoteAll(table.KeyNames()) + ")"
}
