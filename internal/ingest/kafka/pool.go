package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// recordPool is a kgo.PoolRecords. The client's own struct for a record is often larger than the record.
type recordPool struct{ free sync.Pool }

func (p *recordPool) GetRecords(count int) []kgo.Record {
	if records, _ := p.free.Get().(*[]kgo.Record); records != nil && cap(*records) >= count {
		return *records
	}
	// A producer's batches are about the same size, so a little room lets most of them fit.
	return make([]kgo.Record, 0, count+count/8)
}

func (p *recordPool) PutRecords(records []kgo.Record) { p.free.Put(&records) }

// recycle hands back records that nothing refers to any more.
func recycle(records []*kgo.Record) {
	for _, r := range records {
		r.Recycle()
	}
}
