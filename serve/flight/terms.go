package flight

import (
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/node"
)

// terms are what HTTP has as the parameters of a URL, by their names there.
type terms map[string]string

var (
	statementTerms = []string{"stale_ms", "after", "cache", "timeout_ms", "tz"}
	ingestTerms    = []string{"mode", "create", "key", "producer", "seq", "prev_seq", "end"}
)

// addTerms takes those that the call does not have yet.
func (c *call) addTerms(more terms) error {
	if c.terms == nil {
		c.terms = terms{}
	}
	for name, value := range more {
		if _, has := c.terms[name]; has {
			continue
		} else if !slices.Contains(statementTerms, name) && !slices.Contains(ingestTerms, name) {
			known := strings.Join(slices.Concat(statementTerms, ingestTerms), ", ")
			return fault.Bad(fault.StateBadParameter, "there is no option %q; a header is tarn- and one of %s", fault.Excerpt(name), known)
		} else if err := c.setStatementTerm(name, value); err != nil {
			return fmt.Errorf("option %s: %w", name, err)
		}
		c.terms[name] = value
	}
	return nil
}

// forTicket returns those that a query's DoGet needs.
func (t terms) forTicket() terms {
	kept := maps.Clone(t)
	maps.DeleteFunc(kept, func(name, _ string) bool { return !slices.Contains(statementTerms, name) })
	return kept
}

func (c *call) setStatementTerm(name, value string) (err error) {
	switch name {
	case "stale_ms":
		c.caller.Stale, err = milliseconds(value, 0)
		c.caller.StaleGiven = true
	case "timeout_ms":
		c.caller.Timeout, err = milliseconds(value, 1)
	case "after":
		var commit uint64
		commit, err = wholeNumber(value, 0)
		c.caller.After = schema.Commit(commit)
	case "cache":
		c.noCache, err = oneOf(value, map[string]bool{"on": false, "off": true})
	case "tz":
		if value != "UTC" {
			c.zone, err = value, c.node.CheckZone(value)
		}
	}
	return err
}

var modes = map[string]node.Mode{"upsert": node.Upsert, "merge": node.Merge, "update": node.Update, "replace": node.Replace}

// ingest returns the terms of a stream for a table.
func (t terms) ingest(table string) (ingest node.Ingest, err error) {
	ingest.Table = table
	var producer node.Producer
	for name, value := range t {
		switch name {
		case "mode":
			ingest.Mode, err = oneOf(value, modes)
		case "create":
			ingest.Create, err = oneOf(value, map[string]bool{"false": false, "true": true})
		case "key":
			ingest.Key, err = names(value)
		case "producer":
			producer.Name, ingest.Producer = value, &producer
		case "seq":
			ingest.Producer = &producer
			producer.Seq, err = wholeNumber(value, 1)
		case "prev_seq":
			ingest.Producer, producer.PrevSeq = &producer, new(uint64)
			*producer.PrevSeq, err = wholeNumber(value, 0)
		}
		if err != nil {
			return ingest, fmt.Errorf("option %s: %w", name, err)
		}
	}
	return ingest, node.CheckProducer(ingest.Producer)
}

func wholeNumber(text string, least uint64) (uint64, error) {
	if number, err := strconv.ParseUint(text, 10, 64); err == nil && number >= least {
		return number, nil
	}
	return 0, fault.Bad(fault.StateBadParameter, "%q is not a whole number from %d up", fault.Excerpt(text), least)
}

func milliseconds(text string, least uint64) (time.Duration, error) {
	number, err := wholeNumber(text, least)
	return time.Duration(min(number, 1<<40)) * time.Millisecond, err
}

func oneOf[T any](text string, choices map[string]T) (chosen T, err error) {
	chosen, known := choices[strings.ToLower(text)]
	if !known {
		words := strings.Join(slices.Sorted(maps.Keys(choices)), ", ")
		err = fault.Bad(fault.StateBadParameter, "%q is not one of %s", fault.Excerpt(text), words)
	}
	return chosen, err
}

// names reads a line of CSV, so that quotes let a name have a comma.
func names(text string) ([]string, error) {
	line := csv.NewReader(strings.NewReader(text))
	line.TrimLeadingSpace = true
	list, err := line.Read()
	if err != nil {
		return nil, fault.Bad(fault.StateBadParameter, "%q is not a list of columns such as a,b", fault.Excerpt(text))
	}
	return list, nil
}
