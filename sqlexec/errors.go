package sqlexec

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/sqlexec/duck"
)

var states = map[string]string{
	"Parser": fault.StateSyntax, "Syntax": fault.StateSyntax, "Binder": fault.StateBadStatement,
	"Catalog": fault.StateUndefinedObject, "Conversion": fault.StateBadText, "Out of Range": fault.StateOutOfRange,
	"Divide by Zero": fault.StateDivideByZero, "Constraint": fault.StateConstraint, "Not implemented": fault.StateUnsupported,
	"Permission": fault.StateForbidden, "Out of Memory": fault.StateOutOfMemory,
}

// hiddenName matches what the replica adds to a table's name.
var hiddenName = regexp.MustCompile(`(` + databaseName + `\.)?(\\?")?#\d+\.\d+(\\?")?\.|` + newSuffix + `|` + keyedSuffix +
	`|, "` + schema.RowIDColumn + `"|"` + schema.RowIDColumn + `", |\s*(Candidate bindings|Did you mean): "` + schema.RowIDColumn + `"$`)

// explain turns an error of DuckDB into one for the user, and notes if the instance has failed.
func (in *instance) explain(err error) error {
	var cause *duck.Error
	if !errors.As(err, &cause) {
		return err
	}
	message := strings.ReplaceAll(hiddenName.ReplaceAllString(cause.Message, ""), in.executor.store.DerivedDir(), "derived")
	switch cause.Class {
	case "FATAL", "INTERNAL", "IO", "Serialization", "Data Corruption":
	case "Out of Memory":
		message, _, _ = strings.Cut(message, "\n")
		return fault.Bad(fault.StateOutOfMemory, "%s; make the query smaller, or raise --memory-gb", message)
	default:
		state, known := states[cause.Class]
		if !known {
			state = fault.StateBadData
		}
		return fault.Bad(state, "%s", message)
	}
	message, _, _ = strings.Cut(message, "\n")
	return in.explainFailure(cause, message)
}

// explainFailure judges by more than an error's class. A function that is given bad bytes reports
// corruption too, and that must not cost the replica.
func (in *instance) explainFailure(cause *duck.Error, message string) error {
	invalid := in.invalidated()
	damaged := strings.Contains(message, "Corrupt database file") || strings.Contains(cause.Message, in.executor.replicaDir())
	switch {
	case strings.Contains(message, "No space left"):
		in.failed.CompareAndSwap(false, invalid)
		return fault.New(fault.DiskFull, fault.StateDiskFull, "%s", message)
	case invalid, damaged:
	case strings.Contains(cause.Message, in.executor.spillDir()):
		return fault.New(fault.Unavailable, fault.StateUnavailable, "%s", message)
	case cause.Class == "FATAL", cause.Class == "INTERNAL":
		return fault.Unsupported("DuckDB cannot run this statement; try writing it another way: %s", message)
	default:
		return fault.Bad(fault.StateBadData, "%s", message)
	}
	in.damaged.CompareAndSwap(false, damaged)
	if !in.failed.Swap(true) {
		in.executor.config.Logger.Error("DuckDB failed and will be reopened; no data is lost", "cause", cause.Message)
	}
	if damaged || strings.Contains(message, "has been invalidated") {
		return fmt.Errorf("%s: %w", message, ErrReopened)
	}
	return errors.New(message)
}

func (in *instance) invalidated() bool {
	conn, err := in.db.Connect()
	if err != nil {
		return true
	}
	defer conn.Close()
	return conn.Exec("USE "+databaseName+"; FROM duckdb_schemas() LIMIT 1") != nil
}

// withoutExcerpt drops the part of an error that quotes a statement that tarn has rewritten.
func withoutExcerpt(err error) error {
	var cause *duck.Error
	if errors.As(err, &cause) {
		cause.Message, _, _ = strings.Cut(cause.Message, "\n\nLINE ")
	}
	return err
}
