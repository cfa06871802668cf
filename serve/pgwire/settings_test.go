package pgwire_test

import (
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
