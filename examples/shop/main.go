// Command shop is a web app, its worker, its migration and its nightly report, in one image. Like most apps,
// it knows nothing of belay and exits the moment it is signalled.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

var commands = map[string]func(context.Context, *pgxpool.Pool) error{
	"web":     web,
	"work":    work,
	"migrate": migrate,
	"report":  report,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: shop web|work|migrate|report")
	}
	ctx := context.Background()
	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err == nil {
		err = commands[os.Args[1]](ctx, db)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func migrate(ctx context.Context, db *pgxpool.Pool) error {
	_, err := db.Exec(ctx, `CREATE TABLE IF NOT EXISTS orders (
		id bigserial PRIMARY KEY,
		item text NOT NULL,
		shipped boolean NOT NULL DEFAULT false
	)`)
	return err
}

type totals struct {
	Orders  int `json:"orders"`
	Shipped int `json:"shipped"`
}

func count(ctx context.Context, db *pgxpool.Pool) (t totals, _ error) {
	err := db.QueryRow(ctx, `SELECT count(*), count(*) FILTER (WHERE shipped) FROM orders`).Scan(&t.Orders, &t.Shipped)
	return t, err
}

func web(_ context.Context, db *pgxpool.Pool) error {
	show := func(w http.ResponseWriter, r *http.Request) {
		t, err := count(r.Context(), db)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(t)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", show)
	mux.HandleFunc("POST /orders/{item}", func(w http.ResponseWriter, r *http.Request) {
		if _, err := db.Exec(r.Context(), `INSERT INTO orders (item) VALUES ($1)`, r.PathValue("item")); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		log.Printf("ordered %q", r.PathValue("item"))
		show(w, r)
	})
	return (&http.Server{Addr: ":8080", Handler: mux, ReadHeaderTimeout: time.Minute}).ListenAndServe()
}

func work(ctx context.Context, db *pgxpool.Pool) error {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		if _, err := db.Exec(ctx, `UPDATE orders SET shipped = true WHERE NOT shipped`); err != nil {
			log.Print(err)
		}
	}
	return ctx.Err()
}

func report(ctx context.Context, db *pgxpool.Pool) error {
	t, err := count(ctx, db)
	if err == nil {
		fmt.Printf("%d orders, %d shipped\n", t.Orders, t.Shipped)
	}
	return err
}
