package node

import (
	"sync/atomic"

	"tarn/internal/base/format"
	"tarn/internal/base/schema"
)

// encoders holds the JSON encoder of each table of one catalog, in its order.
type encoders struct {
	catalog *schema.Catalog
	objects []atomic.Pointer[format.Object]
}

// encodersFor gives a request that is behind a schema change encoders of its own.
func (k *keyReader) encodersFor(catalog *schema.Catalog) *encoders {
	for {
		current := k.encoders.Load()
		if current != nil && current.catalog == catalog {
			return current
		}
		fresh := &encoders{catalog: catalog, objects: make([]atomic.Pointer[format.Object], len(catalog.Tables))}
		if current != nil && current.catalog.Version > catalog.Version || k.encoders.CompareAndSwap(current, fresh) {
			return fresh
		}
	}
}

func (c *encoders) object(table *schema.Table) *format.Object {
	position, _ := c.catalog.Position(table.ID)
	object := c.objects[position].Load()
	if object == nil {
		object = format.NewObject(table.Fields())
		c.objects[position].Store(object)
	}
	return object
}
