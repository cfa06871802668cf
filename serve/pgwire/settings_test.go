package pgwire_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tarn/serve/pgwire"
)

func TestSetShowAndReset(t *testing.T) {
	bothWays(t, `
		SHOW server_version_num => 150000
		SHOW TRANSACTION ISOLATION LEVEL => read committed
		SET application_name TO 'it''s' => SET
		SELECT current_setting('application_name') => it's
		BEGIN => BEGIN
		SET application_name = undone => SET
		ROLLBACK => ROLLBACK
		BEGIN => BEGIN
		SET LOCAL application_name = brief => SET
		SET app.tenant = 7 => SET
		SHOW application_name => brief
		COMMIT => COMMIT
		SELECT current_setting('application_name'), current_setting('app.tenant'), current_setting('app.other', true) => it's|7|NULL
		SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY => SET
		SHOW transaction_read_only => on
		DISCARD ALL => DISCARD ALL
		SHOW transaction_read_only => off
		SET search_path = "$user", public => SET
		SET search_path = other => 0A000: only the schema public
		SET client_encoding = 'LATIN1' => 0A000: only UTF8
		SET DateStyle = 'German' => 0A000: only ISO
		SET server_version = '9' => 55P02: cannot be changed
		SET tarn.stale = 1 => 42704: unrecognized
		SET tarn.stale_ms = -1 => 22023: whole number`)
}

func TestTheTimeZoneIsHonouredAndKeysTheCache(t *testing.T) {
	const query = "SELECT ts, ts::DATE FROM e"
	f := start(t)
	f.SQL("CREATE TABLE e (ts TIMESTAMPTZ); INSERT INTO e VALUES ('2026-01-01 23:00:00.5Z')")
	c := f.connect("timezone=Asia/Kolkata")
	c.script(query + ` => 2026-01-02 04:30:00.5+05:30|2026-01-02
		SET TIME ZONE 'utc'; ` + query + ` => 2026-01-01 23:00:00.5+00|2026-01-01
		SET TIME ZONE -8; ` + query + ` => 2026-01-01 15:00:00.5-08|2026-01-01
		SET timezone = 'UTC-2'; ` + query + ` => 2026-01-02 01:00:00.5+02|2026-01-02
		SET TIME ZONE INTERVAL '+03:00' HOUR TO MINUTE; ` + query + ` => 2026-01-02 02:00:00.5+03|2026-01-02
		SET timezone = 'Mars/Base' => 22023: Europe/Oslo
		SET timezone = 'Local' => 22023: Europe/Oslo
		RESET timezone; SHOW TIME ZONE => Asia/Kolkata
		SET timezone = 'europe/oslo'; SELECT '2026-07-01 12:00'::TIMESTAMPTZ => 2026-07-01 12:00:00+02`)
	if got := c.PgConn().ParameterStatus("TimeZone"); got != "Europe/Oslo" {
		t.Errorf("the client was told of the zone %q", got)
	}
}

func TestStalenessIsAConnectionsOwn(t *testing.T) {
	const query = "SELECT median(id) FROM a => "
	f := start(t, func(c *pgwire.Config) { c.Stale = time.Hour })
	f.SQL(accounts)
	byDefault, byOption, bySet := f.connect(), f.connect("options='-c tarn.stale_ms=0'"), f.connect()
	byDefault.script("SHOW tarn.stale_ms => 3600000\n" + query + "2")
	f.SQL("DELETE FROM a WHERE id = 1")
	byDefault.script(query + "2")
	byOption.script(query + "2.5")
	f.SQL("DELETE FROM a WHERE id = 2")
	bySet.script(query + "2.5\nSET tarn.stale_ms = 0 => SET\n" + query + "3")
	byDefault.script("INSERT INTO a VALUES (5, 'own') => INSERT 0 1\n" + query + "4")
}

func TestAStoredDefinitionKeepsNothingOfItsSession(t *testing.T) {
	c := start(t).connect()
	c.script("CREATE TABLE e (tenant INTEGER PRIMARY KEY, a TEXT); INSERT INTO e VALUES (7, NULL); SET app.tenant = 7 => SET")
	for expression, name := range map[string]string{
		"current_setting('app.tenant')": "current_setting('app.tenant')", "current_setting('app.unset', true)": "app.unset",
		"pg_catalog.current_setting('TimeZone')": "TimeZone", "current_setting('search' || '_path')": "current_setting",
		"current_user": "current_user", "session_user": "session_user", "current_role": "current_role", "upper(user)": "user",
		"current_database()": "current_database", "current_catalog": "current_catalog", "version()": "version",
		"pg_backend_pid()": "pg_backend_pid", "pg_get_userbyid(10)": "pg_get_userbyid", "to_regclass('e')": "to_regclass",
		"pg_get_viewdef('v')": "pg_get_viewdef", "'e'::regclass::text": "regclass",
	} {
		for _, form := range []string{
			"CREATE OR REPLACE VIEW v AS FROM e WHERE a = (%s)", "CREATE TABLE d (a TEXT DEFAULT %s)",
			"ALTER TABLE e ADD COLUMN b TEXT DEFAULT %s", "ALTER TABLE e ALTER a SET DEFAULT %s",
		} {
			c.script(fmt.Sprintf(form, expression) + " => 0A000: " + name)
		}
	}
	c.script(`
		CREATE TABLE once AS SELECT *, user AS maker FROM e WHERE tenant = current_setting('app.tenant')::int => SELECT 1
		FROM once => 7|NULL|anyone
		CREATE VIEW v AS SELECT current_schema(), current_setting('server_version_num'), 'e'::regclass > 0 FROM tarn.public.e => CREATE VIEW
		FROM v => public|150000|t`)
}

func TestUserIsAKeywordUnlessSomethingHasThatName(t *testing.T) {
	start(t).connect().script(`
		CREATE TABLE log (who TEXT); CREATE TABLE people (user TEXT); CREATE VIEW names AS FROM people => CREATE VIEW
		INSERT INTO log VALUES (user) RETURNING who, user => anyone|anyone
		SELECT upper(user) FROM log WHERE who = user => ANYONE
		INSERT INTO people (user) VALUES ('ann') RETURNING user => ann
		SELECT user FROM names => ann
		SELECT user FROM (VALUES (1, 'bo')) v(n, user) => bo
		SELECT user FROM (SELECT unnest(from_json('{"user":"di"}', '{"user":"VARCHAR"}')) FROM log) => di
		SELECT user FROM (SELECT 'ed' AS 'user' FROM log) => ed
		SELECT user FROM log WHERE who <> 'user' => anyone
		CREATE VIEW aliased AS SELECT 'cy' user FROM log ORDER BY user; FROM aliased => cy`)
}

func TestAPreparedStatementFollowsTheSettings(t *testing.T) {
	f := start(t)
	clients := []client{f.connect(), f.connect("user=other")}
	for round, zone := range []string{"Asia/Tokyo", "UTC"} {
		for i, c := range clients {
			c.script(fmt.Sprintf("SET app.n = %d%d; SET TimeZone = '%s' => SET", round, i, zone))
			var got string
			const query = "SELECT concat_ws(' ', current_setting('app.n'), user, hour($1::timestamptz))"
			check(t, c.QueryRow(t.Context(), query, time.Unix(0, 0)).Scan(&got))
			if want := fmt.Sprintf("%d%d %s %d", round, i, c.Config().User, 9-9*round); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestViewsAndDefaultsFollowTheZoneOfTheirUser(t *testing.T) {
	f := start(t)
	maker, user := f.connect("timezone=Asia/Tokyo"), f.connect("timezone=America/New_York")
	maker.script(`CREATE TABLE t (id INTEGER PRIMARY KEY, settled TIMESTAMPTZ DEFAULT '2026-01-01 09:00', ` +
		`h INTEGER DEFAULT hour(TIMESTAMPTZ '2026-01-01 00:00:00+00'), shift INTEGER DEFAULT timezone(now())) => CREATE TABLE
		CREATE VIEW v AS SELECT id, hour(settled), h, shift < 0 FROM t ORDER BY id => CREATE VIEW`)
	user.script("ALTER TABLE t ALTER h SET NOT NULL; INSERT INTO t (id) VALUES (1); INSERT INTO t (id) SELECT 2 => INSERT 0 1")
	_, err := user.PgConn().CopyFrom(t.Context(), strings.NewReader("3"), "COPY t (id) FROM STDIN")
	check(t, err)
	f.Must("POST", "/append/t", `{"id":4}`)
	user.script(`FROM v => 1|19|19|t; 2|19|19|t; 3|19|19|t; 4|19|0|f
		ALTER TABLE t ALTER settled SET DEFAULT '2026-01-01 09:00'; INSERT INTO t (id) VALUES (5) RETURNING hour(settled) => 9`)
}
