package postgres

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tarn/internal/base/fault"
	"tarn/internal/base/wait"
)

// leastVersion is the first whose slots say that they are lost.
const leastVersion = 13_00_00

// checkServer also lifts the time limits that only some versions have.
func (s *session) checkServer(ctx context.Context) error {
	const query = `SELECT current_setting('server_version_num')::int, current_setting('wal_level'), current_setting('synchronous_standby_names'),
		(SELECT count(set_config(name, '0', false)) FROM pg_settings WHERE name IN ('transaction_timeout', 'idle_session_timeout'))`
	var level, standbys string
	isThis := func(name string) bool {
		return name == "*" || strings.EqualFold(name, s.config.RuntimeParams["application_name"])
	}
	switch err := s.QueryRow(ctx, query).Scan(&s.version, &level, &standbys, nil); {
	case err != nil:
		return err
	case s.version < leastVersion:
		return fault.Unsupported("a source needs Postgres 13 or later, and this is %d", s.version/1_00_00)
	case level != "logical":
		return fault.Unsupported("Postgres has wal_level=%s, and a source needs logical. Run ALTER SYSTEM SET wal_level = logical there, and restart it", level)
	case slices.ContainsFunc(strings.FieldsFunc(standbys, func(r rune) bool { return strings.ContainsRune(` ,()"`, r) }), isThis):
		return fault.Unsupported("Postgres would take the source for a synchronous standby, and have its commits wait for it; name the real ones in synchronous_standby_names")
	}
	return nil
}

// checkRights refuses at once what the copy would stop at.
func (s *session) checkRights(ctx context.Context, origins []*origin) error {
	conn, err := s.replicate(ctx)
	if err != nil {
		return err
	}
	hangUp(conn)
	const query = `SELECT has_table_privilege($1::oid, 'SELECT'), row_security_active($1::oid),
		pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE') FROM pg_class WHERE oid = $1`
	for _, o := range origins {
		var mayRead, isFiltered, mayPublish bool
		switch err := s.QueryRow(ctx, query, o.OID).Scan(&mayRead, &isFiltered, &mayPublish); {
		case err != nil:
			return err
		case !mayRead:
			return fault.Bad(fault.StateBadParameter, "the connection's role may not read %s; in Postgres, GRANT SELECT on it", o.Path)
		case isFiltered:
			return fault.Bad(fault.StateBadParameter, "a policy hides rows of %s from the connection's role; in Postgres, run ALTER ROLE … BYPASSRLS", o.Path)
		case !mayPublish && s.ownsPublication():
			const message = "the connection's role may not publish %s. Have the owner run CREATE PUBLICATION name FOR TABLE %s, and give the option publication='name'"
			return fault.Bad(fault.StateBadParameter, message, o.Path, listOf(origins))
		}
	}
	if s.ownsPublication() {
		return nil
	}
	return s.checkPublication(ctx, origins)
}

const stateInUse = "55006"

// release drops the slot and the publication. It waits a little for the sender of a connection that has just been closed,
// and never ends one, which may be another server's.
func (s *session) release(ctx context.Context) (err error) {
	const attempts, pause = 100, 50 * time.Millisecond
	for range attempts {
		_, err = s.Exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", s.slot)
		if refusal, isRefusal := errors.AsType[*pgconn.PgError](err); !isRefusal || refusal.Code != stateInUse || wait.For(ctx, pause) != nil {
			break
		}
	}
	var hasPublication bool
	if err == nil {
		err = s.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1)", s.slot).Scan(&hasPublication)
	}
	// A standby refuses even a DROP that finds nothing.
	if hasPublication {
		_, err = s.Exec(ctx, "DROP PUBLICATION "+s.slot)
	}
	return err
}

// checkSlot makes sure that the stream can go on from a position without a gap (P2).
func (s *session) checkSlot(ctx context.Context, from pglogrepl.LSN) error {
	const query = `SELECT coalesce(wal_status, 'lost') = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, coalesce(confirmed_flush_lsn > $2::text::pg_lsn, false)
		FROM pg_replication_slots s WHERE slot_name = $1`
	var isLost, isAhead bool
	switch err := s.QueryRow(ctx, query, s.slot, from.String()).Scan(&isLost, &isAhead); {
	case errors.Is(err, pgx.ErrNoRows):
		return s.stop("Postgres no longer has the replication slot %s, as after a failover, so changes are lost", s.slot)
	case err != nil:
		return err
	case isLost:
		return s.stop("the replication slot %s is lost, since Postgres has removed log that it needs; see max_slot_wal_keep_size", s.slot)
	case isAhead:
		return s.stop("the replication slot %s has moved past this server's position, as after a restore from a backup, so changes are lost", s.slot)
	}
	end, err := s.logEnd(ctx)
	if err == nil && end < from {
		return s.stop("Postgres's log ends before this server's position, as after Postgres was restored, so the tables here have changes that it lacks")
	}
	return err
}

// logEnd is how far the stream can have come.
func (s *session) logEnd(ctx context.Context) (pglogrepl.LSN, error) {
	var text string
	const query = "SELECT (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text"
	if err := s.QueryRow(ctx, query).Scan(&text); err != nil {
		return 0, err
	}
	return pglogrepl.ParseLSN(text)
}
