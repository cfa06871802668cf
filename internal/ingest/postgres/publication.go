package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"tarn/internal/base/fault"
)

// listOf leaves out the children of a table by inheritance, which are tables of their own.
func listOf(origins []*origin) string {
	paths := make([]string, len(origins))
	for i, o := range origins {
		paths[i] = o.rowsSQL()
	}
	return strings.Join(paths, ", ")
}

func (o *origin) rowsSQL() string {
	if o.isPartitioned {
		return o.Path
	}
	return "ONLY " + o.Path
}

// membersOfSQL gives, for each table, the rows of the catalogs that have a publication send its changes. It does without
// pg_publication_tables, which waits for the locks on all the publication's tables.
const membersOfSQL = `
SELECT coalesce(string_agg(member.oid::text, ' ' ORDER BY member.oid), '')
FROM unnest($2::oid[]) WITH ORDINALITY given(root, place) LEFT JOIN pg_partition_ancestors(root) ON true
	JOIN pg_class c ON c.oid = coalesce(relid::oid, root)
	LEFT JOIN LATERAL (SELECT oid FROM pg_publication_rel WHERE prpubid = $1 AND prrelid = c.oid %s) member ON true
GROUP BY place ORDER BY place`

// Since schemasVersion, a publication can have whole schemas.
const schemasSQL, schemasVersion = "UNION ALL SELECT oid FROM pg_publication_namespace WHERE pnpubid = $1 AND pnnspid = relnamespace", 15_00_00

// publicationSQL reads as JSON the columns that only some versions have.
const publicationSQL = `
SELECT oid, xmin::text, puballtables, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
	coalesce(to_jsonb(p) ->> 'pubgencols', 'n') <> 'n', (
		SELECT min(prrelid::regclass::text) FROM pg_publication_rel r
		WHERE prpubid = p.oid AND prrelid = ANY ($2) AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
FROM pg_publication p WHERE pubname = $1`

// checkPublication needs every change of every row, and sets Published. Changes must come under their partitions' names,
// since Postgres otherwise keeps quiet about the TRUNCATE of one.
func (s *session) checkPublication(ctx context.Context, origins []*origin) error {
	var leaves []uint32
	var anyPartitioned, anyGenerated bool
	for _, o := range origins {
		leaves = append(leaves, o.leafOIDs()...)
		anyPartitioned, anyGenerated = anyPartitioned || o.isPartitioned, anyGenerated || o.hasGenerated
	}
	var oid uint32
	var changedBy string
	var hasAllTables, hasAllKinds, isViaRoot, hasGenerated bool
	var narrowed *string
	row := s.QueryRow(ctx, publicationSQL, s.publication, leaves)
	switch err := row.Scan(&oid, &changedBy, &hasAllTables, &hasAllKinds, &isViaRoot, &hasGenerated, &narrowed); {
	case errors.Is(err, pgx.ErrNoRows):
		return s.stopPublishing("does not exist")
	case err != nil:
		return err
	case !hasAllKinds:
		return s.stopPublishing("must publish insert, update, delete and truncate")
	case isViaRoot && anyPartitioned:
		return s.stopPublishing("must not have publish_via_partition_root")
	case hasGenerated && anyGenerated:
		return s.stopPublishing("must not have publish_generated_columns")
	case narrowed != nil:
		return s.stopPublishing("must have all rows and columns of " + *narrowed)
	}
	query := fmt.Sprintf(membersOfSQL, "")
	if s.version >= schemasVersion {
		query = fmt.Sprintf(membersOfSQL, schemasSQL)
	}
	rows, _ := s.Query(ctx, query, oid, oidsOf(origins)) // The rows have the error.
	members, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(members) != len(origins) {
		return cmp.Or(err, errTableGone)
	}
	for i, o := range origins {
		if o.Published = changedBy + " " + members[i]; members[i] == "" && !hasAllTables {
			return s.stopPublishing("must have all rows of " + o.Path)
		}
	}
	return nil
}

var errTableGone = errors.New("a table has just been dropped")

func (s *session) stopPublishing(problem string) error {
	if s.ownsPublication() {
		return s.stop("the source's publication in Postgres, %s, %s", s.publication, problem)
	}
	return fault.Bad(fault.StateBadParameter, "the publication %q %s; correct that in Postgres", fault.Excerpt(s.publication), problem)
}

// publish comes before the slot is made, whose stream reads the publication as it was at each change.
func (s *session) publish(ctx context.Context) error {
	// A table without an identity would refuse its own application's updates once it is published.
	origins, err := s.describe(ctx)
	if err != nil || !s.ownsPublication() {
		return err
	}
	_, err = s.Exec(ctx, "CREATE PUBLICATION "+s.slot+" FOR TABLE "+listOf(origins))
	return err
}
