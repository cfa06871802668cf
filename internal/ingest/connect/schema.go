// Package connect reads values as Kafka Connect writes them in JSON, where a schema says that a number is a time, or
// that a string is a decimal. It spells each as package json takes it. Debezium's events and Avro both come this way.
package connect

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// Schema describes a value. That of a struct may contain itself.
type Schema struct {
	// Type is how the value is written, and Name what it means.
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	Parameters map[string]string `json:"parameters"`
	// Field is its name in the struct or the union that has it.
	Field  string    `json:"field"`
	Fields []*Schema `json:"fields"`
	Items  *Schema   `json:"items"`
	Values *Schema   `json:"values"`

	// byField is filled on first use, so a Schema is for one goroutine.
	byField map[string]*Schema
}

// Union is a Type that only Avro has. Its value is an object with one of its Fields.
const Union = "union"

// The names of a decimal, and of its parameters.
const (
	Decimal   = "org.apache.kafka.connect.data.Decimal"
	Scale     = "scale"
	Precision = "connect.decimal.precision"
)

const variableDecimal = "io.debezium.data.VariableScaleDecimal"

// meaning is what a schema's name says.
type meaning struct {
	kind schema.Kind
	// tick is what a number counts, if it is a time. A date counts days.
	tick time.Duration
}

var meanings = map[string]meaning{
	Decimal: {kind: schema.Decimal}, variableDecimal: {kind: schema.Decimal},

	"org.apache.kafka.connect.data.Date":      {kind: schema.Date},
	"org.apache.kafka.connect.data.Time":      {schema.Time, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {schema.Timestamp, time.Millisecond},

	"io.debezium.data.Json":                     {kind: schema.JSON},
	"io.debezium.data.Uuid":                     {kind: schema.UUID},
	"io.debezium.time.Date":                     {kind: schema.Date},
	"io.debezium.time.IsoDate":                  {kind: schema.Date},
	"io.debezium.time.StructuredDate":           {kind: schema.Date},
	"io.debezium.time.Time":                     {schema.Time, time.Millisecond},
	"io.debezium.time.MicroTime":                {schema.Time, time.Microsecond},
	"io.debezium.time.NanoTime":                 {schema.Time, time.Nanosecond},
	"io.debezium.time.IsoTime":                  {kind: schema.Time},
	"io.debezium.time.ZonedTime":                {kind: schema.Time},
	"io.debezium.time.StructuredTime":           {kind: schema.Time},
	"io.debezium.time.StructuredZonedTime":      {kind: schema.Time},
	"io.debezium.time.Timestamp":                {schema.Timestamp, time.Millisecond},
	"io.debezium.time.MicroTimestamp":           {schema.Timestamp, time.Microsecond},
	"io.debezium.time.NanoTimestamp":            {schema.Timestamp, time.Nanosecond},
	"io.debezium.time.IsoTimestamp":             {kind: schema.Timestamp},
	"io.debezium.time.StructuredTimestamp":      {kind: schema.Timestamp},
	"io.debezium.time.ZonedTimestamp":           {kind: schema.TimestampTZ},
	"io.debezium.time.StructuredZonedTimestamp": {kind: schema.TimestampTZ},
	"io.debezium.time.MicroDuration":            {schema.Interval, time.Microsecond},
	"io.debezium.time.NanoDuration":             {schema.Interval, time.Nanosecond},
	"io.debezium.time.Interval":                 {kind: schema.Interval},
	"io.debezium.time.StructuredDuration":       {kind: schema.Interval},

	// Avro's logical types.
	"uuid":                   {kind: schema.UUID},
	"date":                   {kind: schema.Date},
	"duration":               {kind: schema.Interval},
	"time-millis":            {schema.Time, time.Millisecond},
	"time-micros":            {schema.Time, time.Microsecond},
	"timestamp-millis":       {schema.TimestampTZ, time.Millisecond},
	"timestamp-micros":       {schema.TimestampTZ, time.Microsecond},
	"timestamp-nanos":        {schema.TimestampTZ, time.Nanosecond},
	"local-timestamp-millis": {schema.Timestamp, time.Millisecond},
	"local-timestamp-micros": {schema.Timestamp, time.Microsecond},
	"local-timestamp-nanos":  {schema.Timestamp, time.Nanosecond},
}

var plainKinds = map[string]schema.Kind{
	"boolean": schema.Boolean, "int8": schema.TinyInt, "int16": schema.SmallInt, "int32": schema.Integer, "int64": schema.BigInt,
	"float": schema.Float, "float32": schema.Float, "double": schema.Double, "float64": schema.Double,
	"string": schema.Varchar, "bytes": schema.Blob,
}

// HasMeaning reports whether a Name changes how a value is read.
func HasMeaning(name string) bool { return meanings[name].kind != 0 }

// Member returns the schema of a struct's field, or nil. s may be nil.
func (s *Schema) Member(name string) *Schema {
	if s == nil {
		return nil
	}
	if s.byField == nil {
		s.byField = map[string]*Schema{}
		for _, field := range slices.Backward(s.Fields) {
			if field != nil {
				s.byField[field.Field] = field
			}
		}
	}
	return s.byField[name]
}

// bareScale is that of a decimal whose values each have their own. Postgres's bare numeric gets it too.
const bareScale = 10

// columnType has JSON for a struct, since a STRUCT could not take a field that is added later.
func (s *Schema) columnType() schema.Type {
	if s == nil {
		return schema.Type{Kind: schema.JSON}
	}
	switch kind := meanings[s.Name].kind; {
	case s.Name == variableDecimal:
		return schema.Type{Kind: kind, Precision: parse.MaxPrecision, Scale: bareScale}
	case kind == schema.Decimal:
		return s.decimalType()
	case kind != 0:
		return schema.Type{Kind: kind}
	case plainKinds[s.Type] != 0:
		return schema.Type{Kind: plainKinds[s.Type]}
	case s.Type == "array":
		return schema.ListOf(s.Items.columnType())
	}
	return schema.Type{Kind: schema.JSON}
}

func (s *Schema) decimalType() schema.Type {
	scale, _ := strconv.Atoi(s.Parameters[Scale]) // A value whose scale is missing is refused when it is read.
	precision, err := strconv.Atoi(s.Parameters[Precision])
	if err != nil || precision < 1 {
		precision = parse.MaxPrecision + min(scale, 0)
	}
	// Oracle's scale may be negative, or more than the precision.
	precision, scale = max(precision-min(scale, 0), scale), max(scale, 0)
	if precision > parse.MaxPrecision || precision < 1 {
		return schema.Type{Kind: schema.Varchar}
	}
	return schema.Type{Kind: schema.Decimal, Precision: uint8(precision), Scale: uint8(scale)}
}

// Schemas remembers those that JSON has carried, as each value repeats its own. The zero value is ready for use.
type Schemas struct {
	byText map[string]*Schema
	bytes  int
}

// maxSchemaBytes bounds the text of one schema, and of all that are remembered, since it can take 40 times that once it
// is read. That of an event with as many columns as a table can have is about half of it.
const maxSchemaBytes = 2 << 20

// Parse reads the member "schema".
func (c *Schemas) Parse(text []byte) (*Schema, error) {
	if known := c.byText[string(text)]; known != nil {
		return known, nil
	}
	if len(text) > maxSchemaBytes {
		return nil, fault.Bad(fault.StateLimit, "the schema is over %d MiB; have Kafka Connect leave it out, or use Avro", maxSchemaBytes>>20)
	}
	parsed := new(Schema)
	if err := json.Unmarshal(text, parsed); err != nil || parsed.Type == "" {
		return nil, fault.Bad(fault.StateBadData, "%#q is no schema of Kafka Connect", fault.Excerpt(text))
	}
	if c.bytes += len(text); c.byText == nil || c.bytes > maxSchemaBytes {
		c.byText, c.bytes = map[string]*Schema{}, len(text)
	}
	c.byText[string(text)] = parsed
	return parsed, nil
}
