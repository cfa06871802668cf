package scenario

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/report"
)

const benchTopic, benchPartitions = "bench", 4

// kafkaCatchUp compares a source on a full topic with one /append of the same rows. The broker is kfake, in this process.
func kafkaCatchUp(ctx context.Context, t *trial) error {
	const target, usualRecords = 0.7, 5_000_000
	file, err := ndjsonFormat.write(t.tempPath(t.Name), int64(t.config.Keys)*usualRecords/usualKeys)
	if err != nil {
		return err
	}
	// Its log is in files, as a real broker's is.
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(t.tempPath("broker")), kfake.SeedTopics(benchPartitions, benchTopic))
	if err != nil {
		return err
	}
	defer broker.Close()
	if err := produceLines(ctx, broker.ListenAddrs()[0], file.path); err != nil {
		return fmt.Errorf("fill the topic: %w", err)
	}
	server, err := startTarn(ctx, t.config, "", "--connection", "bus=kafka://"+broker.ListenAddrs()[0])
	if err != nil {
		return err
	}
	t.cleanups = append(t.cleanups, server.Close)
	defer t.takePeak(server)
	var followed, appended report.Series
	timed := func(rates *report.Series, load func() error) func() error {
		return func() error {
			return errors.Join(file.timeLoad(ctx, server, rates, load), server.Settle(ctx, quietBeforeWorkload))
		}
	}
	err = server.Profile(ctx, t.config.ProfileDir, t.Name+"-server", func() error {
		return repeatInTurn([]func() error{
			timed(&followed, func() error { return followTopic(ctx, server, file.rows) }),
			timed(&appended, func() error {
				_, err := server.AppendFile(ctx, textTable.name, file.path)
				return err
			}),
		})
	})
	if err != nil {
		return err
	}
	t.Record("records from Kafka", report.PerSecond, followed...)
	t.Record("rows by /append", report.PerSecond, appended...)
	t.CompareRepeats(report.AtLeast(target, "rows a second over /append's"), followed, appended)
	t.note("%d records in %d partitions, not compressed, from kfake on the same cores", file.rows, benchPartitions)
	return nil
}

// produceLines makes a record of each line of a file.
func produceLines(ctx context.Context, broker, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It is only read.
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(benchTopic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer client.Close()
	outcome, lines := kgo.AbortingFirstErrPromise(client), bufio.NewScanner(file)
	for lines.Scan() {
		client.Produce(ctx, kgo.SliceRecord(bytes.Clone(lines.Bytes())), outcome.Promise())
	}
	return errors.Join(lines.Err(), outcome.Err())
}

// followTopic has a source until that has committed so many rows.
func followTopic(ctx context.Context, s *drive.Server, rows int64) (err error) {
	create := fmt.Sprintf("CREATE SOURCE bench FROM bus WITH (topic='%s', table='%s')", benchTopic, textTable.name)
	if err := s.Execute(ctx, create); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, undo(s, "DROP SOURCE bench")) }()
	for {
		var sources []struct {
			Rows  int64
			Error string
		}
		switch err := s.CallJSON(ctx, "/sources", "", &sources); {
		case err != nil:
			return err
		case len(sources) != 1 || sources[0].Error != "":
			return fmt.Errorf("the source does not follow: %+v", sources)
		case sources[0].Rows >= rows:
			return nil
		}
		if err := wait.For(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
