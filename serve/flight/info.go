package flight

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"tarn/internal/base/schema"
)

// listInfo leaves out what it does not know.
func listInfo(config *Config, wanted []uint32) (entries []entry) {
	known := map[flightsql.SqlInfo]any{
		flightsql.SqlInfoFlightSqlServerName:                        "tarn",
		flightsql.SqlInfoFlightSqlServerVersion:                     config.Version,
		flightsql.SqlInfoFlightSqlServerArrowVersion:                arrow.PkgVersion,
		flightsql.SqlInfoFlightSqlServerReadOnly:                    false,
		flightsql.SqlInfoFlightSqlServerSql:                         true,
		flightsql.SqlInfoFlightSqlServerSubstrait:                   false,
		flightsql.SqlInfoFlightSqlServerTransaction:                 int32(flightsql.SqlTransactionNone),
		flightsql.SqlInfoFlightSqlServerCancel:                      false,
		flightsql.SqlInfoFlightSqlServerBulkIngestion:               true,
		flightsql.SqlInfoFlightSqlServerIngestTransactionsSupported: false,
		flightsql.SqlInfoTransactionsSupported:                      false,
		flightsql.SqlInfoSavePointsSupported:                        false,
		flightsql.SqlInfoDDLCatalog:                                 false,
		flightsql.SqlInfoDDLSchema:                                  false,
		flightsql.SqlInfoDDLTable:                                   true,
		flightsql.SqlInfoIdentifierCase:                             int32(flightsql.SqlCaseSensitivityCaseInsensitive),
		flightsql.SqlInfoQuotedIdentifierCase:                       int32(flightsql.SqlCaseSensitivityCaseInsensitive),
		flightsql.SqlInfoIdentifierQuoteChar:                        `"`,
		flightsql.SqlInfoSearchStringEscape:                         `\`,
		flightsql.SqlInfoExtraNameChars:                             "",
		flightsql.SqlInfoNullOrdering:                               int32(flightsql.SqlNullOrderingSortAtEnd),
		flightsql.SqlInfoAllTablesAreASelectable:                    true,
		flightsql.SqlInfoSupportsColumnAliasing:                     true,
		flightsql.SqlInfoNullPlusNullIsNull:                         true,
		flightsql.SqlInfoSupportsTableCorrelationNames:              true,
		flightsql.SqlInfoSupportsExpressionsInOrderBy:               true,
		flightsql.SqlInfoSupportsOrderByUnrelated:                   true,
		flightsql.SqlInfoSupportsLikeEscapeClause:                   true,
		flightsql.SqlInfoSupportsNonNullableColumns:                 true,
		flightsql.SqlInfoCorrelatedSubqueriesSupported:              true,
		flightsql.SqlInfoSelectForUpdateSupported:                   false,
		flightsql.SqlInfoStoredProceduresSupported:                  false,
		flightsql.SqlInfoBatchUpdatesSupported:                      true,
		flightsql.SqlInfoNamedParametersSupported:                   true,
		flightsql.SqlInfoCatalogTerm:                                "database",
		flightsql.SqlInfoSchemaTerm:                                 "schema",
		flightsql.SqlInfoCatalogAtStart:                             true,
		flightsql.SqlInfoMaxColumnsInTable:                          int64(schema.MaxColumns),
		flightsql.SqlInfoMaxRowSize:                                 int64(schema.MaxRowBytes),
		flightsql.SqlInfoMaxStatementLen:                            config.MaxBodyBytes,
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if len(wanted) == 0 || slices.Contains(wanted, uint32(name)) {
			entries = append(entries, entry{"info_name": uint32(name), "value": []any{memberOf(known[name]), known[name]}})
		}
	}
	return entries
}

// memberOf is the type's code in the union of SqlInfo's values.
func memberOf(value any) int {
	switch value.(type) {
	case string:
		return 0
	case bool:
		return 1
	case int64:
		return 2
	}
	return 3
}

// xdbcTypes has the nearest of JDBC's and ODBC's types, and a number's digits.
var xdbcTypes = map[schema.Kind]struct {
	code   pb.XdbcDataType
	digits int
}{
	schema.Boolean: {code: pb.XdbcDataType_XDBC_BIT},
	schema.TinyInt: {pb.XdbcDataType_XDBC_TINYINT, 3}, schema.UTinyInt: {pb.XdbcDataType_XDBC_TINYINT, 3},
	schema.SmallInt: {pb.XdbcDataType_XDBC_SMALLINT, 5}, schema.USmallInt: {pb.XdbcDataType_XDBC_SMALLINT, 5},
	schema.Integer: {pb.XdbcDataType_XDBC_INTEGER, 10}, schema.UInteger: {pb.XdbcDataType_XDBC_INTEGER, 10},
	schema.BigInt: {pb.XdbcDataType_XDBC_BIGINT, 19}, schema.UBigInt: {pb.XdbcDataType_XDBC_BIGINT, 20},
	schema.HugeInt: {pb.XdbcDataType_XDBC_NUMERIC, schema.HugeDigits}, schema.UHugeInt: {pb.XdbcDataType_XDBC_NUMERIC, schema.HugeDigits},
	schema.Decimal: {pb.XdbcDataType_XDBC_DECIMAL, schema.HugeDigits},
	schema.Float:   {pb.XdbcDataType_XDBC_REAL, 7}, schema.Double: {pb.XdbcDataType_XDBC_DOUBLE, 15},
	schema.Date: {code: pb.XdbcDataType_XDBC_DATE}, schema.Time: {code: pb.XdbcDataType_XDBC_TIME},
	schema.Timestamp: {code: pb.XdbcDataType_XDBC_TIMESTAMP}, schema.TimestampTZ: {code: pb.XdbcDataType_XDBC_TIMESTAMP},
	schema.Interval: {code: pb.XdbcDataType_XDBC_INTERVAL},
	schema.Varchar:  {code: pb.XdbcDataType_XDBC_VARCHAR}, schema.JSON: {code: pb.XdbcDataType_XDBC_LONGVARCHAR},
	schema.Blob: {code: pb.XdbcDataType_XDBC_VARBINARY}, schema.UUID: {code: pb.XdbcDataType_XDBC_BINARY},
}

// listTypes gives the types of columns that are not nested, by code and then by name.
func listTypes(wanted *int32) (entries []entry) {
	for _, kind := range slices.SortedFunc(maps.Keys(xdbcTypes), func(a, b schema.Kind) int {
		return cmp.Or(cmp.Compare(xdbcTypes[a].code, xdbcTypes[b].code), cmp.Compare(a.String(), b.String()))
	}) {
		t := xdbcTypes[kind]
		if wanted != nil && *wanted != int32(t.code) {
			continue
		}
		found := entry{
			"type_name": kind.String(), "data_type": t.code, "sql_data_type": t.code,
			"nullable": pb.Nullable_NULLABILITY_NULLABLE, "searchable": pb.Searchable_SEARCHABLE_BASIC,
			"case_sensitive": kind == schema.Varchar || kind == schema.JSON, "fixed_prec_scale": false,
		}
		if t.digits > 0 {
			maps.Copy(found, entry{"column_size": t.digits, "num_prec_radix": 10, "unsigned_attribute": kind.IsUnsigned(), "auto_increment": false})
		} else if kind != schema.Boolean {
			maps.Copy(found, entry{"literal_prefix": "'", "literal_suffix": "'"})
		}
		switch kind {
		case schema.Decimal:
			maps.Copy(found, entry{"create_params": []string{"precision", "scale"}, "minimum_scale": 0, "maximum_scale": t.digits})
		case schema.Varchar:
			found["searchable"] = pb.Searchable_SEARCHABLE_FULL
		}
		entries = append(entries, found)
	}
	return entries
}
