package sqlexec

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
