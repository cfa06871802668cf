package instance

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"tarn/internal/base/fault"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/limit"
)

// ErrRetry means that the catalog has changed. Nothing was done, and the statement must be
// analysed and run again.
var ErrRetry = fault.New(fault.Unavailable, fault.StateUnavailable, "the schema kept changing while the statement ran; send it again")

// ErrReopened means that nothing was done, and that the next attempt meets a new DuckDB.
var ErrReopened = fault.New(fault.Unavailable, fault.StateUnavailable, "the executor had to be reopened; send the statement again")

var states = map[string]string{
	"Parser": fault.StateSyntax, "Syntax": fault.StateSyntax, "Binder": fault.StateBadStatement,
	"Catalog": fault.StateUndefinedObject, "Conversion": fault.StateBadText, "Out of Range": fault.StateOutOfRange,
	"Divide by Zero": fault.StateDivideByZero, "Constraint": fault.StateConstraint, "Not implemented": fault.StateUnsupported,
	"Permission": fault.StateForbidden, "Out of Memory": fault.StateOutOfMemory,
}

// Translate turns an error of DuckDB into one for the user, and notes if the instance has failed.
func (in *Instance) Translate(err error) error {
	var cause *duck.Error
	if !errors.As(err, &cause) {
		return err
	}
	message := strings.ReplaceAll(limit.WithoutGuards(cause.Message), in.config.Store.DerivedDir(), "derived")
	if in.config.Hidden != nil {
		message = in.config.Hidden.ReplaceAllString(message, "")
	}
	if refusal := limit.Refusal(message); refusal != nil {
		return refusal
	}
	switch cause.Class {
	case "FATAL", "INTERNAL", "IO", "Serialization", "Data Corruption":
	case "Out of Memory":
		message, _, _ = strings.Cut(message, "\n")
		return fault.Bad(fault.StateOutOfMemory, "%s; make the query smaller, or raise --memory-gb", message)
	default:
		return fault.Bad(cmp.Or(states[cause.Class], fault.StateBadData), "%s", message)
	}
	message, _, _ = strings.Cut(message, "\n")
	return in.translateFailure(cause, message)
}

// translateFailure judges by more than an error's class. A function that is given bad bytes reports
// corruption too, and that must not cost the replica.
func (in *Instance) translateFailure(cause *duck.Error, message string) error {
	names := func(dir string) bool { return in.config.Path != "" && strings.Contains(cause.Message, dir) }
	invalid := in.invalidated()
	damaged := strings.Contains(message, "Corrupt database file") || names(filepath.Dir(in.config.Path))
	switch {
	case strings.Contains(message, "No space left"):
		in.failed.CompareAndSwap(false, invalid)
		return fault.New(fault.DiskFull, fault.StateDiskFull, "%s", message)
	case invalid, damaged:
	case names(in.config.SpillDir):
		return fault.New(fault.Unavailable, fault.StateUnavailable, "%s", message)
	case cause.Class == "FATAL", cause.Class == "INTERNAL":
		return fault.Unsupported("DuckDB cannot run this statement; try writing it another way: %s", message)
	default:
		return fault.Bad(fault.StateBadData, "%s", message)
	}
	in.damaged.CompareAndSwap(false, damaged)
	if !in.failed.Swap(true) {
		in.config.Logger.Error("DuckDB failed and will be reopened; no data is lost", "cause", cause.Message)
	}
	if damaged || strings.Contains(message, "has been invalidated") {
		return fmt.Errorf("%s: %w", message, ErrReopened)
	}
	return errors.New(message)
}

func (in *Instance) invalidated() bool {
	conn, err := in.db.Connect()
	if err != nil {
		return true
	}
	defer conn.Close()
	return conn.Exec("USE "+Database+"; FROM duckdb_schemas() LIMIT 1") != nil
}

// WithoutExcerpt drops the part of an error that quotes a statement that tarn has rewritten.
func WithoutExcerpt(err error) error {
	var cause *duck.Error
	if errors.As(err, &cause) {
		cause.Message, _, _ = strings.Cut(cause.Message, "\n\nLINE ")
	}
	return err
}
