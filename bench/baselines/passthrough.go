// An extender that decides nothing: every node passes, and every node scores zero.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
)

type args struct {
	Pod       json.RawMessage
	NodeNames []string
}

type priority struct {
	Host  string
	Score int64
}

func verb(answer func(args) any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var offered args
		if err := json.NewDecoder(r.Body).Decode(&offered); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(answer(offered))
	}
}

func main() {
	http.HandleFunc("/filter", verb(func(offered args) any {
		return map[string][]string{"NodeNames": offered.NodeNames}
	}))
	http.HandleFunc("/prioritize", verb(func(offered args) any {
		scores := make([]priority, len(offered.NodeNames))
		for index, name := range offered.NodeNames {
			scores[index].Host = name
		}
		return scores
	}))
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
