package kafka

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/source"
)

// acceptLoss is the option that acts once.
const acceptLoss = "accept_loss"

// The values of the option format.
const (
	jsonFormat     = "json"
	avroFormat     = "avro"
	debeziumFormat = "debezium"
)

// The times for which Kafka gives a partition's first offset, and the one after its last.
const beginning, end = -2, -1

// settings are a source's options.
type settings struct {
	// name is the source's, as SQL spells it.
	name                  string
	topic, table, rejects string
	format                string
	key                   []string
	// start is a time in milliseconds, or beginning or end.
	start int64
	// unknown is empty if the table's origin decides it.
	unknown     string
	acceptsLoss bool
	reading     load.Options
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

var choices = map[string][]string{
	"format":   {jsonFormat, avroFormat, debeziumFormat},
	"on_error": {"stop", "skip"},
	"unknown":  {"add", "ignore", "refuse"},
	acceptLoss: {"true"},
}

func readSettings(definition *schema.Source) (*settings, error) {
	given := definition.Options
	err := source.CheckOptions(given,
		"topic", "table", "format", "key", "start", "on_error", "rejects", "unknown", "epoch", "decimals", "placeholder", acceptLoss)
	if err != nil {
		return nil, err
	}
	word := func(name string) string { return strings.ToLower(given[name]) }
	for name, known := range choices {
		if given[name] != "" && !slices.Contains(known, word(name)) {
			return nil, badOption("%s=%s is not valid: give %s", name, fault.Excerpt(given[name]), strings.Join(known, " or "))
		}
	}
	s := &settings{
		name: schema.Quote(definition.Name), topic: given["topic"], table: cmp.Or(given["table"], definition.Name),
		format: cmp.Or(word("format"), jsonFormat), unknown: word("unknown"), acceptsLoss: given[acceptLoss] != "",
	}
	if word("on_error") == "skip" {
		s.rejects = cmp.Or(given["rejects"], s.table+"_rejects")
	}
	for name := range strings.FieldsFuncSeq(given["key"], func(c rune) bool { return c == ',' }) {
		s.key = append(s.key, strings.TrimSpace(name))
	}
	switch {
	case !topicName.MatchString(s.topic):
		return nil, badOption("give one topic, as in WITH (topic='clicks'); its name has only letters, digits, dots, _ and -")
	case schema.Fold(s.rejects) == schema.Fold(s.table):
		return nil, badOption("rejects must name another table than the one that gets the rows")
	case s.format != debeziumFormat && given["decimals"]+given["placeholder"] != "":
		return nil, badOption("the options decimals and placeholder need format='debezium'")
	}
	if s.start, err = readStart(given["start"]); err != nil {
		return nil, err
	}
	reading := ingest.Options{IgnoreUnknown: s.unknown == "ignore", IgnoreUnknownNulls: true}
	if s.format == avroFormat {
		reading.Decimals = load.DecimalsAsText
	}
	for _, name := range []string{"epoch", "decimals", "placeholder"} {
		if value := given[name]; value != "" && err == nil {
			_, err = reading.Set(name, value)
		}
	}
	s.reading = load.Options(reading)
	return s, err
}

func badOption(format string, args ...any) error {
	return fault.Bad(fault.StateBadParameter, format, args...)
}

func readStart(text string) (int64, error) {
	switch strings.ToLower(text) {
	case "", "beginning":
		return beginning, nil
	case "end":
		return end, nil
	}
	field, err := row.ParseText(nil, &schema.Type{Kind: schema.TimestampTZ}, []byte(text))
	if err != nil {
		return 0, badOption("start=%s is not valid: give beginning, end, or a time such as 2026-01-02T03:04:05Z", fault.Excerpt(text))
	}
	return max(0, row.Int(row.At(field, 0))/1000), nil
}

// findTable returns nil for a name that is free, and refuses what a source cannot write to.
func findTable(catalog *schema.Catalog, name string) (*schema.Table, error) {
	if catalog.View(name) != nil {
		return nil, badOption("%q is a view, and a source writes to a table; name another", name)
	}
	table := catalog.Table(name)
	if table == nil {
		return nil, nil
	}
	return table, table.CheckWritable()
}

// checkTable holds the options to a table, or to the making of one if it is nil.
func (s *settings) checkTable(table *schema.Table) error {
	if table == nil {
		_, err := schema.NewTable(s.table, []schema.Field{{Name: "any", Type: schema.Type{Kind: schema.Varchar}}}, nil)
		if err == nil {
			_, err = infer.NewTable(&s.reading)
		}
		return err
	}
	if s.key != nil && !slices.EqualFunc(s.key, table.KeyNames(), strings.EqualFold) {
		return badOption("key: table %q exists, and its key is (%s); leave the option out", table.Name, strings.Join(table.KeyNames(), ", "))
	}
	return new(load.Assembler).Reset(table, &s.reading, nil)
}
