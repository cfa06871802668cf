package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// origin is a table in Postgres. A source's memo has those that its tables reflect.
type origin struct {
	// Name is that of its table in tarn, and Path its own, for SQL.
	Name string `json:"name"`
	Path string `json:"path"`
	OID  uint32 `json:"oid"`
	// Columns leaves out generated ones, which the stream lacks. It is in the order of tarn's.
	Columns []attribute `json:"columns"`
	Key     []string    `json:"key"`
	// LastColumn is the highest number of any column at the copy. One below it that turns up was generated.
	LastColumn int16 `json:"last_column"`
	// Published changes with whatever has the publication send its rows.
	Published string `json:"published"`
	// Leaves has the tables that hold its rows: its partitions, or itself.
	Leaves []leaf `json:"leaves"`

	isPartitioned, hasGenerated bool
	// parents has itself if it is partitioned, and its partitions that are.
	parents []uint32
	// rows is an estimate, and isRewritten is set if the rows have moved to new files since the transaction's snapshot.
	rows        int64
	isRewritten bool
}

type attribute struct {
	Name     string `json:"name"`
	Number   int16  `json:"number"`
	Type     uint32 `json:"type"`
	Modifier int32  `json:"modifier"`
	// Dimensions is what an array was declared with.
	Dimensions int32 `json:"dimensions,omitempty"`
}

type leaf struct {
	OID uint32 `json:"oid"`
	// File changes when the rows are written anew, and Link when a partition is attached again.
	File uint32 `json:"file"`
	Link uint32 `json:"link,omitempty"`
	// wasBorn is set for one that has been a partition since it was created, so that the stream has all its rows.
	wasBorn bool
}

func (o *origin) leaf(oid uint32) *leaf {
	if at, found := slices.BinarySearchFunc(o.Leaves, oid, func(l leaf, oid uint32) int { return cmp.Compare(l.OID, oid) }); found {
		return &o.Leaves[at]
	}
	return nil
}

func (o *origin) leafOIDs() (oids []uint32) {
	for _, l := range o.Leaves {
		oids = append(oids, l.OID)
	}
	return oids
}

func (o *origin) column(name string) int {
	return slices.IndexFunc(o.Columns, func(a attribute) bool { return a.Name == name })
}

// membersSQL lists each table, and then its partitions. It takes no locks. ATTACH writes a partition's columns anew, so one
// was born a partition if a column is as old as a system column.
const membersSQL = `
WITH RECURSIVE tree(place, oid, depth, link, born) AS (
	SELECT place, to_regclass(path)::oid, 0, 0::bigint, true FROM unnest($1::text[]) WITH ORDINALITY given(path, place)
	UNION ALL
	SELECT place, i.inhrelid, depth + 1, (link + i.xmin::text::bigint) % 4294967296, born AND EXISTS (
		SELECT FROM pg_attribute a JOIN pg_attribute s ON s.attrelid = a.attrelid AND s.attnum = -1
		WHERE a.attrelid = i.inhrelid AND a.attinhcount > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin)
	FROM tree JOIN pg_class p ON p.oid = tree.oid AND p.relkind = 'p' JOIN pg_inherits i ON i.inhparent = p.oid)
SELECT place - 1, depth, c.oid, link, born, relname, format('%I.%I', nspname, relname), relkind::text, relpersistence = 'p',
	relfilenode, relfilenode <> coalesce(pg_relation_filenode(c.oid), 0), greatest(reltuples, 0)::bigint,
	ARRAY(SELECT attname::text
		FROM pg_index x, unnest(indkey::int2[]) WITH ORDINALITY k(number, place), pg_attribute
		WHERE indrelid = c.oid AND attrelid = c.oid AND attnum = number AND k.place <= indnkeyatts AND indimmediate
			AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END
		ORDER BY k.place)
FROM tree JOIN pg_class c ON c.oid = tree.oid JOIN pg_namespace n ON n.oid = relnamespace
ORDER BY place, depth > 0, c.oid`

// member is a row of membersSQL.
type member struct {
	Place, Depth     int
	OID, Link        uint32
	WasBorn          bool
	Name, Path, Kind string
	IsLogged         bool
	File             uint32
	IsRewritten      bool
	Rows             int64
	Key              []string
}

// describe finds the source's tables as Postgres has them, and refuses those that cannot be followed.
func (s *session) describe(ctx context.Context) ([]*origin, error) {
	rows, _ := s.Query(ctx, membersSQL, s.paths) // The rows have the error.
	members, err := pgx.CollectRows(rows, pgx.RowToStructByPos[member])
	if err != nil {
		return nil, err
	}
	origins := make([]*origin, len(s.paths))
	for _, m := range members {
		if m.Depth == 0 {
			origins[m.Place] = &origin{Name: cmp.Or(s.aliases[m.Place], m.Name), Path: m.Path, OID: m.OID, Key: m.Key, isPartitioned: m.Kind == "p"}
		}
		if err := origins[m.Place].add(m); err != nil {
			return nil, err
		}
	}
	if at := slices.Index(origins, nil); at >= 0 {
		const message = "Postgres has no table %s. Name one outside the search path with its schema, and one with capitals in double quotes; ALTER SOURCE … SET (tables='…') changes the list"
		return nil, fault.Bad(fault.StateUndefinedTable, message, fault.Excerpt(s.paths[at]))
	}
	if err := cmp.Or(checkDistinct(origins), s.describeColumns(ctx, origins)); err != nil {
		return nil, err
	}
	return origins, s.checkChosen(origins)
}

var errUnlogged = errors.New("Postgres does not log the changes") //nolint:staticcheck // It starts with a name.

func (o *origin) add(m member) error {
	if m.Kind == "p" {
		o.parents = append(o.parents, m.OID)
	}
	switch {
	case m.Kind != "r" && m.Kind != "p":
		return fault.Unsupported("%s is a view or a foreign table, whose changes Postgres does not log; follow ordinary tables", m.Path)
	case !m.IsLogged:
		return fault.Unsupported("%w of %s; run ALTER TABLE %[2]s SET LOGGED there", errUnlogged, m.Path)
	case m.Depth > 0 && m.Kind == "p":
		return nil
	case len(m.Key) == 0:
		const message = "%s has no usable replica identity. In Postgres, give it a primary key that is not deferrable and REPLICA IDENTITY DEFAULT, " +
			"or a unique index and REPLICA IDENTITY USING INDEX"
		return fault.Unsupported(message, m.Path)
	case !isSameSet(m.Key, o.Key):
		return fault.Unsupported("partition %s has another replica identity than %s; give both the same in Postgres", m.Path, o.Path)
	case m.Kind == "r":
		o.Leaves = append(o.Leaves, leaf{m.OID, m.File, m.Link, m.WasBorn})
		o.rows, o.isRewritten = o.rows+m.Rows, o.isRewritten || m.IsRewritten
	}
	return nil
}

func isSameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func checkDistinct(origins []*origin) error {
	byName, byLeaf := map[string]*origin{}, map[uint32]*origin{}
	for _, o := range origins {
		for _, oid := range append(o.leafOIDs(), o.OID) {
			if other := byLeaf[oid]; other != nil && other != o {
				return fault.Bad(fault.StateBadParameter, "the option tables has the rows of %s twice, also as %s; name it once", o.Path, other.Path)
			}
			byLeaf[oid] = o
		}
		if other := byName[schema.Fold(o.Name)]; other != nil {
			return fault.Bad(fault.StateDuplicateTable, "%s and %s would both be called %q; in the option tables, give one another name with AS", other.Path, o.Path, o.Name)
		}
		byName[schema.Fold(o.Name)] = o
	}
	return nil
}

func (s *session) describeColumns(ctx context.Context, origins []*origin) error {
	const query = `SELECT place - 1, attname, attnum, atttypid, atttypmod, attndims, attgenerated <> ''
		FROM unnest($1::oid[]) WITH ORDINALITY given(oid, place) JOIN pg_attribute ON attrelid = given.oid
		WHERE attnum > 0 AND NOT attisdropped ORDER BY place, attnum`
	var place int
	var a attribute
	var isGenerated bool
	rows, _ := s.Query(ctx, query, oidsOf(origins)) // The rows have the error.
	_, err := pgx.ForEachRow(rows, []any{&place, &a.Name, &a.Number, &a.Type, &a.Modifier, &a.Dimensions, &isGenerated}, func() error {
		o := origins[place]
		if o.LastColumn, o.hasGenerated = a.Number, o.hasGenerated || isGenerated; !isGenerated {
			o.Columns = append(o.Columns, a)
		}
		return nil
	})
	return err
}

func oidsOf(origins []*origin) (oids []uint32) {
	for _, o := range origins {
		oids = append(oids, o.OID)
	}
	return oids
}

// checkChosen refuses an option that names no column.
func (s *session) checkChosen(origins []*origin) error {
	unknown := maps.Clone(s.kinds)
	for _, o := range origins {
		for _, a := range o.Columns {
			delete(unknown, columnKey(o.Name, a.Name))
		}
	}
	for name := range unknown {
		return fault.Bad(fault.StateUndefinedColumn, "as_text or as_double names %s.%s, which is no column of the source's tables; correct the option",
			fault.Excerpt(name[0]), fault.Excerpt(name[1]))
	}
	return nil
}

// define returns the unfinished definition of the table that mirrors an origin.
func (s *session) define(ctx context.Context, o *origin) (*schema.Table, error) {
	fields := make([]schema.Field, len(o.Columns))
	for i, a := range o.Columns {
		typ, err := s.typeOf(ctx, o, a)
		if err != nil {
			return nil, err
		}
		fields[i] = schema.Field{Name: a.Name, Type: typ}
	}
	if slices.ContainsFunc(o.Key, func(name string) bool { return o.column(name) < 0 }) {
		return nil, fault.Unsupported("the key of %s has a generated column, which Postgres does not send; give it another replica identity there", o.Path)
	}
	table, err := schema.NewTable(o.Name, fields, o.Key)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be a table here unless it is changed in Postgres: %w", o.Path, err)
	}
	table.MirroredBy = s.source.Name
	return table, nil
}
