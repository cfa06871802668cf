package sqlexec

import (
	"encoding/json"
	"strings"

	"tarn/internal/base/sqltext"
)

// The gate's lists, for the test that holds them to DuckDB's catalog.
var (
	PureTableFunctions, CatalogRelations, CatalogFunctions = pureTableFunctions, catalogRelations, catalogFunctions
	ForbiddenFunctions, VolatileFunctions, ClockFunctions  = forbiddenFunctions, volatileFunctions, clockFunctions
)

// CheckpointReplica leaves it to the next statement to find out what a failure has done.
func (e *Executor) CheckpointReplica() error {
	in, err := e.replica.use()
	if err != nil {
		return err
	}
	defer in.users.Done()
	s, err := in.connect()
	if err != nil {
		return err
	}
	defer s.release()
	return s.Exec("CHECKPOINT")
}

// IsPointWrite reports whether a statement, with parameters in JSON, starts out without DuckDB.
func (e *Executor) IsPointWrite(sql, params string) bool {
	var given any
	decoder := json.NewDecoder(strings.NewReader(params))
	decoder.UseNumber()
	statement, err := sqltext.Lex(nil, []byte(sql))
	if err != nil || decoder.Decode(&given) != nil {
		return false
	}
	named, _ := given.(map[string]any)
	if list, isList := given.([]any); isList {
		named = map[string]any{"1": list[0], "2": list[1]}
	}
	return readPointWrite(e.store.Head().Catalog, e.reservedWords, statement, Settings{Params: named}) != nil
}
