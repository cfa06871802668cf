package flight_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-adbc/go/adbc"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"

	"tarn/internal/testkit/rowtest"
)

const catalog = `CREATE TABLE a_b (day DATE, id UUID, amount DECIMAL(9, 2), PRIMARY KEY (id, day)); CREATE TABLE axb (n INT);
	CREATE VIEW v AS SELECT amount FROM a_b; CREATE MATERIALIZED VIEW m AS SELECT n, count(*) c FROM axb GROUP BY n`

func TestCatalog(t *testing.T) {
	f := start(t)
	f.SQL(catalog)
	ctx, client := t.Context(), f.client
	rows := func(info *arrowflight.FlightInfo, err error) string {
		t.Helper()
		return strings.ReplaceAll(must(f.fetch(ctx)(info, err))(t).String(), "tarn|main|", "")
	}
	equal(t, rows(client.GetCatalogs(ctx)), "tarn")
	equal(t, rows(client.GetDBSchemas(ctx, &flightsql.GetDBSchemasOpts{DbSchemaFilterPattern: new("m%")})), "tarn|main")
	equal(t, rows(client.GetDBSchemas(ctx, &flightsql.GetDBSchemasOpts{Catalog: new("other")})), "")
	equal(t, rows(client.GetTableTypes(ctx)), "MATERIALIZED VIEW;TABLE;VIEW")
	for pattern, want := range map[string]string{
		"%": "a_b|TABLE;axb|TABLE;m|MATERIALIZED VIEW;v|VIEW", "A_B": "a_b|TABLE;axb|TABLE", `a\_b`: "a_b|TABLE", "a.b": "", "a": "", "": "",
	} {
		equal(t, rows(client.GetTables(ctx, &flightsql.GetTablesOpts{TableNameFilterPattern: &pattern})), want)
	}
	equal(t, rows(client.GetTables(ctx, &flightsql.GetTablesOpts{TableTypes: []string{"VIEW"}})), "v|VIEW")
	equal(t, rows(client.GetTables(ctx, &flightsql.GetTablesOpts{DbSchemaFilterPattern: new("other")})), "")
	table := flightsql.TableRef{Table: "a_b"}
	equal(t, rows(client.GetPrimaryKeys(ctx, table)), "a_b|id|1|a_b_pkey;a_b|day|2|a_b_pkey")
	equal(t, rows(client.GetPrimaryKeys(ctx, flightsql.TableRef{Table: "axb"})), "")
	equal(t, rows(client.GetImportedKeys(ctx, table))+rows(client.GetExportedKeys(ctx, table))+rows(client.GetCrossReference(ctx, table, table)), "")
	asked := []flightsql.SqlInfo{flightsql.SqlInfoFlightSqlServerName, flightsql.SqlInfoFlightSqlServerTransaction, flightsql.SqlInfoMaxColumnsInTable, 99999}
	equal(t, rows(client.GetSqlInfo(ctx, asked)), `0|[0,"tarn"];8|[3,0];548|[2,2000]`)
	types := ";" + rows(client.GetXdbcTypeInfo(ctx, nil))
	for _, scalar := range rowtest.Scalars() {
		equal(t, strings.Count(types, ";"+scalar.Kind.String()+"|"), 1)
	}
	equal(t, strings.Join(strings.Split(rows(client.GetXdbcTypeInfo(ctx, new(int32(3)))), "|")[:3], " "), "DECIMAL 3 38")

	var listed []string
	for flights := must(client.Client.ListFlights(ctx, &arrowflight.Criteria{}))(t); ; {
		info, err := flights.Recv()
		if err != nil {
			break
		}
		listed = append(listed, info.FlightDescriptor.Path[0]+rows(info, nil)+rows(client.Client.GetFlightInfo(ctx, info.FlightDescriptor)))
	}
	equal(t, strings.Join(listed, " "), "a_b axb m v")
}

func TestCatalogThroughADBC(t *testing.T) {
	f := start(t)
	f.SQL(catalog)
	c := f.connect()
	described := must(c.GetTableSchema(t.Context(), nil, nil, "a_b"))(t)
	equal(t, fieldsOf(described), "day date32, id extension<arrow.uuid>, amount decimal(9, 2)")
	name, _ := described.Field(2).Metadata.GetValue(flightsql.TypeNameKey)
	equal(t, name, "DECIMAL(9,2)")
	equal(t, [2]bool{described.Field(0).Nullable, described.Field(2).Nullable}, [2]bool{false, true})
	equal(t, fieldsOf(must(c.GetTableSchema(t.Context(), new("tarn"), new("main"), "v"))(t)), "amount decimal(9, 2)")

	// The view no longer binds.
	f.SQL("DROP TABLE a_b")
	objects := must(readAll(c.GetObjects(t.Context(), adbc.ObjectDepthAll, nil, nil, nil, nil, nil)))(t).String()
	for _, part := range []string{`"db_schema_name":"main"`, `"table_name":"v"`, `"table_name":"axb"`, `"column_name":"c"`} {
		if !strings.Contains(objects, part) {
			t.Errorf("%s is not in %s", part, objects)
		}
	}
	if info := must(readAll(c.GetInfo(t.Context(), nil)))(t).String(); !strings.Contains(info, `"tarn"`) {
		t.Errorf("the vendor is not in %s", info)
	}
}
