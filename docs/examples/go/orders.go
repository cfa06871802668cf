// This program writes, looks up and queries a table with Go's standard library.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"
)

type order struct {
	ID       int64  `json:"id"`
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

type object = map[string]any

func main() {
	call[object]("/sql", object{"sql": "CREATE TABLE IF NOT EXISTS orders (id BIGINT PRIMARY KEY, customer VARCHAR, cents INTEGER)"}, 0)

	// A producer's seq is written once, however often it is sent. The next batch would be seq=2.
	orders := []order{{1, "Ada", 1250}, {2, "Grace", 300}, {3, "Ada", 800}}
	if written := call[object]("/append/orders?producer=shop&seq=1", orders, 4); written["duplicate"] == true {
		fmt.Println("already written")
	} else {
		fmt.Println("wrote", written["rows"], "orders")
	}

	for _, found := range call[[]order]("/lookup/orders/2", nil, 0) {
		fmt.Println("order 2:", found.Customer)
	}

	keys := []int64{3, 9}
	for i, found := range call[[]*order]("/lookup/orders", object{"keys": keys}, 0) {
		if found == nil {
			fmt.Printf("order %d: absent\n", keys[i])
		} else {
			fmt.Printf("order %d: %s\n", keys[i], found.Customer)
		}
	}

	// The answer may be up to a second old.
	sql := "SELECT customer, sum(cents) AS cents FROM orders WHERE cents >= $least GROUP BY customer"
	for _, row := range call[[]order]("/sql?stale_ms=1000", object{"sql": sql, "params": object{"least": 500}}, 0) {
		fmt.Println(row.Customer, "spent", row.Cents)
	}
}

// call sends a GET, or a POST of body. Give retries only to a request that is safe to repeat.
func call[Answer any](path string, body any, retries int) (answer Answer) {
	for ; ; retries-- {
		again, err := send(path, body, &answer)
		if err == nil {
			return answer
		}
		if !again || retries == 0 {
			log.Fatalf("%s: %v", path, err)
		}
		time.Sleep(time.Second)
	}
}

func send(path string, body, answer any) (again bool, err error) {
	method, content := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		if content, err = json.Marshal(body); err != nil {
			return false, err
		}
	}
	url := cmp.Or(os.Getenv("TARN_URL"), "http://127.0.0.1:8080") + path
	request, err := http.NewRequest(method, url, bytes.NewReader(content))
	if err != nil {
		return false, err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("TARN_TOKEN"))
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return true, err
	}
	defer reply.Body.Close()
	if content, err = io.ReadAll(reply.Body); err != nil {
		return true, err
	}
	if status := reply.StatusCode; status != http.StatusOK {
		return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable, fmt.Errorf("%d %s", status, content)
	}
	return false, json.Unmarshal(content, answer)
}
