// Package kafka follows a topic, and makes a row of each of its records. It joins no consumer group.
//
// Invariants:
//   - K1: Every committed record before a partition's offset is in the table or among the rejects, and none after it is.
//   - K2: An offset moves in no other way, unless a user restarts the source or accepts a loss.
package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"tarn/internal/base/schema"
	"tarn/internal/ingest/source"
)

// askLimit bounds one question to a broker or to the registry.
const askLimit = 10 * time.Second

// connection is a source.Connection. Its registry may be nil.
type connection struct {
	options  []kgo.Opt
	registry *sr.Client
}

func (connection) Kind() string { return "kafka" }

// Release has nothing to do, since the brokers keep nothing for a source.
func (connection) Release(context.Context, *schema.Source) error { return nil }

// dial does not connect until it is used.
func (c connection) dial(s *settings, options ...kgo.Opt) (topic, error) {
	// The source is tried again as a whole, which shows the user that something is amiss.
	common := []kgo.Opt{kgo.ClientID("tarn"), kgo.RequestRetries(2), kgo.DisableClientMetrics()}
	client, err := kgo.NewClient(slices.Concat(c.options, common, options)...)
	return topic{client, s.topic}, source.Interrupted("set up the Kafka client", err)
}

func (c connection) Prepare(ctx context.Context, request source.Request) (plan source.Plan, err error) {
	s, err := readSettings(request.Source)
	if err != nil {
		return plan, err
	}
	if s.format == avroFormat && c.registry == nil {
		return plan, errNoRegistry
	}
	table, err := findTable(request.Catalog, s.table)
	if err == nil {
		err = s.checkTable(table)
	}
	if err != nil {
		return plan, err
	}
	plan.Tables, plan.Spent = []string{s.table}, []string{acceptLoss}
	if s.rejects != "" {
		rejects, err := findRejects(request.Catalog, s.rejects)
		if err != nil {
			return plan, err
		}
		if plan.Tables = append(plan.Tables, s.rejects); rejects.ID == 0 {
			plan.Create = []*schema.Table{rejects}
		}
	}
	at, err := c.place(ctx, s, request)
	if err != nil {
		return plan, err
	}
	plan.Position, err = at.encode()
	return plan, err
}

// place settles the offsets at once, so that nothing that is produced after the statement is missed.
func (c connection) place(ctx context.Context, s *settings, request source.Request) (position, error) {
	t, err := c.dial(s)
	if err != nil {
		return position{}, err
	}
	defer t.client.Close()
	var at position
	if request.Position.At != nil {
		if at, err = decodePosition(request.Position); err != nil {
			return at, err
		}
	}
	switch {
	case request.Position.At == nil || request.Before.Options["topic"] != s.topic:
		at, err = t.startAt(ctx, s.start)
	case s.acceptsLoss:
		at, _, err = t.review(ctx, at)
	}
	return at, refuseMissing(err)
}
