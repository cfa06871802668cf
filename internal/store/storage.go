package store

import (
	"sync/atomic"

	"tarn/lake"
)

// countedStorage counts the requests that the lake makes of its storage.
type countedStorage struct {
	lake.Storage
	requests *atomic.Int64
}

func (c countedStorage) Create(name string) (lake.ObjectWriter, error) {
	c.requests.Add(1)
	return c.Storage.Create(name)
}

func (c countedStorage) Open(name string) (lake.Object, error) {
	c.requests.Add(1)
	return c.Storage.Open(name)
}

func (c countedStorage) List() ([]string, error) {
	c.requests.Add(1)
	return c.Storage.List()
}

func (c countedStorage) Remove(name string) error {
	c.requests.Add(1)
	return c.Storage.Remove(name)
}
