package analyze

// The lists of the gate.
var (
	PureTableFunctions = pureTableFunctions
	CatalogRelations   = catalogRelations
	CatalogFunctions   = catalogFunctions
	ForbiddenFunctions = forbiddenFunctions
	VolatileFunctions  = volatileFunctions
	ClockFunctions     = clockFunctions
)
