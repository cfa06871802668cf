package node

import (
	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/ingest"
	"tarn/internal/store"
)

// lookUpBatch answers the body {"keys":[…]} for one table.
func (k *keyReader) lookUpBatch(buffer []byte, request *LookupRequest) (Reply, error) {
	snapshot := k.store.Acquire()
	defer snapshot.Release()
	table, err := findKeyed(snapshot, request.Table)
	if err != nil {
		return Reply{}, err
	}
	keys, err := ingest.Keys(request.Body, table.Table)
	if err != nil {
		return Reply{}, err
	}
	work := newScratch()
	defer work.release()
	work.output.start(k.bodies, buffer)
	return work.output.finish(snapshot.Commit, k.addBatch(work, snapshot, ingest.TableKeys{Table: table.Table, Keys: keys, Columns: request.Columns}))
}

// lookUpTables answers a body that names several tables, at one commit.
func (k *keyReader) lookUpTables(buffer, body []byte) (Reply, error) {
	snapshot := k.store.Acquire()
	defer snapshot.Release()
	batches, err := ingest.ManyKeys(body, func(name string) (*schema.Table, error) {
		table, err := findKeyed(snapshot, []byte(name))
		if err != nil {
			// The name is in the body, so the route itself was found.
			return nil, fault.Bad(fault.StateUndefinedTable, "%w", err)
		}
		return table.Table, nil
	})
	if err != nil {
		return Reply{}, err
	}
	work := newScratch()
	defer work.release()
	out := &work.output
	out.start(k.bodies, append(buffer, '{'))
	for i := 0; i < len(batches) && err == nil; i++ {
		if i > 0 {
			out.bytes = append(out.bytes, ',')
		}
		out.bytes = append(format.AppendString(out.bytes, batches[i].Name), ':')
		err = k.addBatch(work, snapshot, batches[i])
	}
	out.bytes = append(out.bytes, '}')
	return out.finish(snapshot.Commit, err)
}

func (k *keyReader) addBatch(work *scratch, snapshot *store.Snapshot, batch ingest.TableKeys) error {
	k.counts.lookups.Add(int64(len(batch.Keys)))
	selected, err := k.selectColumns(snapshot.Catalog, batch.Table, batch.Columns)
	if err != nil {
		return err
	}
	return work.addRows(snapshot, snapshot.Table(batch.Table.ID), selected, format.JSON, batch.Keys, true)
}
