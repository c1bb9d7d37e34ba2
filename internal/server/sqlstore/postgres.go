package sqlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay-run/belay/internal/server/state"
)

const (
	connectTimeout = 5 * time.Second
	// commitTimeout gives up on a write that the database keeps waiting, as behind a lock. A large commit gets more.
	commitTimeout = 30 * time.Second
	// bulkConnections is the most that chunks take.
	bulkConnections = 4
)

// syncCommit is true, and makes its transaction wait at least for the local disk, as every setting but off does.
// A setting of the session's would stay behind in a pooler's backend, for another client.
const syncCommit = `CASE current_setting('synchronous_commit')
	WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END`

// beginWriting begins a transaction of several statements. The database ends it if its client goes silent, which would
// otherwise leave its locks held.
const beginWriting = `BEGIN ISOLATION LEVEL READ COMMITTED;
	SET LOCAL idle_in_transaction_session_timeout = '1min'; SELECT ` + syncCommit

// Postgres is one server process's connection to a database that several may share.
//
// Each of a server's writes is a single statement, so one that is frozen holds no lock that stops another.
// Nothing relies on a session's state, so a pooler may give each transaction another backend.
type Postgres struct {
	locator *locator
	pool    *pgxpool.Pool
	// lease has connections of its own, so that no number of readers can cost a leader its place.
	lease *pgxpool.Pool
	// bulk has those for chunks, so that no number of uploads and fetches can keep a commit waiting.
	bulk *pgxpool.Pool
	// holder is this process's name in the lease.
	holder string
}

// OpenPostgres connects to a database and migrates it. Its errors do not hold the password.
func OpenPostgres(ctx context.Context, url string) (*Postgres, error) {
	p, err := ConnectPostgres(ctx, url)
	if err != nil {
		return nil, err
	}
	if err := p.Migrate(ctx); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}

// ConnectPostgres connects, and changes nothing.
func ConnectPostgres(ctx context.Context, url string) (*Postgres, error) {
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, errors.New("the database's URL must start with postgres://")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's own words may quote the URL.
		return nil, errors.New("the database's URL is not of the form postgres://USER:PASSWORD@HOST:PORT/NAME, " +
			"or one of its settings is wrong; write special characters in a password as %XX")
	}
	// A longer wait for a host that is gone would hold up the search for the next.
	c := config.ConnConfig
	if c.ConnectTimeout == 0 || len(hostsOf(c)) > 1 && c.ConnectTimeout > connectTimeout {
		c.ConnectTimeout = connectTimeout
	}
	// A standby is of no use, whatever target_session_attrs says.
	c.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite

	p := &Postgres{locator: newLocator(c.Copy()), holder: rand.Text()}
	config.BeforeConnect = p.locator.configure
	config.PrepareConn = linkAlive
	c.Tracer = tracer{}
	p.pool, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	p.lease, err = pgxpool.NewWithConfig(ctx, config.Copy())
	if err != nil {
		p.pool.Close()
		return nil, err
	}
	bulk := config.Copy()
	bulk.MinConns, bulk.MinIdleConns, bulk.MaxConns = 0, 0, bulkConnections
	p.bulk, err = pgxpool.NewWithConfig(ctx, bulk)
	if err != nil {
		p.pool.Close()
		p.lease.Close()
		return nil, err
	}
	if err := p.lease.Ping(ctx); err != nil {
		_ = p.Close()
		return nil, p.explain(err)
	}
	return p, nil
}

// explain says why no connection could be made. The driver's own words list every attempt.
func (p *Postgres) explain(err error) error {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fmt.Errorf("%s: %w", p, answer)
	}
	if errors.Is(err, pgconn.ErrReadOnlyConnection) {
		return fmt.Errorf("%s is read-only; name the primary in the URL, or promote a standby", p)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach %s: %w; check that it runs, and that the URL is right", p, failure.Err)
	}
	return fmt.Errorf("%s: %w", p, err)
}

// String names the database, without the password.
func (p *Postgres) String() string {
	var hosts []string
	for _, c := range hostsOf(p.locator.config) {
		hosts = append(hosts, fmt.Sprintf("%s:%d", c.Host, c.Port))
	}
	return fmt.Sprintf("the database %s at %s", p.locator.config.Database, strings.Join(hosts, ","))
}

// Close closes the connections, and cuts those that are slow to close.
func (p *Postgres) Close() error {
	defer time.AfterFunc(closeGrace, p.locator.stop).Stop()
	p.pool.Close()
	p.lease.Close()
	p.bulk.Close()
	p.locator.stop()
	p.locator.watchers.Wait()
	return nil
}

// Take implements state.Store. Only the holder of the lease may, so a leader that was deposed while it
// was frozen cannot shut out its successor.
func (p *Postgres) Take(ctx context.Context, each func(state.Row) error) (state.Head, error) {
	var head state.Head
	err := p.pool.QueryRow(ctx, `
		UPDATE belay_head SET epoch = epoch + 1
		WHERE EXISTS (SELECT FROM belay_lease WHERE holder = $1 AND expires_at > clock_timestamp() FOR SHARE)
		AND `+syncCommit+`
		RETURNING history, epoch, seq, event_seq`, p.holder).Scan(&head.History, &head.Epoch, &head.Seq, &head.EventSeq)
	if errors.Is(err, pgx.ErrNoRows) {
		return head, ErrOvertaken
	}
	if err != nil {
		return head, fmt.Errorf("begin an epoch: %w", err)
	}

	rows, _ := p.pool.Query(ctx, `SELECT kind, name, value FROM belay_records`) // Its error comes with the rows.
	if err := scanRows(rows, each); err != nil {
		return head, err
	}
	// If the epoch is still ours, nobody wrote while the rows were read.
	var epoch uint64
	err = p.pool.QueryRow(ctx, `SELECT epoch FROM belay_head`).Scan(&epoch)
	if err == nil && epoch != head.Epoch {
		err = ErrOvertaken
	}
	return head, err
}

func scanRows(rows pgx.Rows, each func(state.Row) error) error {
	var row state.Row
	var name []byte
	_, err := pgx.ForEachRow(rows, []any{(*int)(&row.Kind), &name, &row.Value}, func() error {
		row.Name = string(name)
		return each(row)
	})
	return err
}

// byteas is a type that the driver encodes without reflection, which it needs for a plain [][]byte.
type byteas = pgtype.FlatArray[[]byte]

func columns(rows []state.Row) (kinds []int32, names, values byteas) {
	kinds = make([]int32, len(rows))
	names = make(byteas, len(rows))
	values = make(byteas, len(rows))
	for i, row := range rows {
		kinds[i] = int32(row.Kind)
		names[i] = append([]byte{}, row.Name...)
		values[i] = row.Value
	}
	return kinds, names, values
}

func size(values [][]byte) (bytes int64) {
	for _, value := range values {
		bytes += int64(len(value))
	}
	return bytes
}

const commitStatement = `
	WITH head AS (
		UPDATE belay_head SET seq = $4, event_seq = $5 WHERE history = $1 AND epoch = $2 AND seq = $3
		AND EXISTS (SELECT FROM belay_lease WHERE holder = $12) AND ` + syncCommit + `
		RETURNING seq
	), rows AS (
		SELECT r.* FROM head, unnest($6::integer[], $7::bytea[], $8::bytea[]) AS r (kind, name, value)
	), put AS (
		INSERT INTO belay_records SELECT * FROM rows WHERE value IS NOT NULL
		ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value
	), deleted AS (
		DELETE FROM belay_records AS b USING rows WHERE rows.value IS NULL AND (b.kind, b.name) = (rows.kind, rows.name)
	), logged AS (
		INSERT INTO belay_events
		SELECT $9::bigint + n, value FROM head, unnest($10::bytea[]) WITH ORDINALITY AS e (value, n)
		WHERE $9::bigint + n > $11::bigint
	), dropped AS (
		DELETE FROM belay_events AS e USING head WHERE e.seq <= $11::bigint
	)
	SELECT EXISTS (SELECT FROM head)`

// Commit implements state.Store. It also needs the lease, since a database that has gone back gives out an epoch again.
func (p *Postgres) Commit(ctx context.Context, batch state.Batch) error {
	kinds, names, values := columns(batch.Rows)
	ctx, cancel := context.WithTimeout(ctx, commitTimeout+timeToSend(size(names)+size(values)+size(batch.Events)))
	defer cancel()
	var advanced bool
	err := p.pool.QueryRow(ctx, commitStatement,
		batch.From.History, batch.From.Epoch, batch.From.Seq, batch.To.Seq, batch.To.EventSeq,
		kinds, names, values, batch.From.EventSeq, byteas(batch.Events), batch.DropEventsThrough,
		p.holder).Scan(&advanced)
	if err == nil && !advanced {
		return ErrOvertaken
	}
	return err
}

// Events implements state.Store.
func (p *Postgres) Events(ctx context.Context, after uint64, limit int) ([][]byte, error) {
	rows, _ := p.pool.Query(ctx, `SELECT value FROM belay_events WHERE seq > $1 ORDER BY seq LIMIT $2`, after, limit)
	return pgx.CollectRows(rows, pgx.RowTo[[]byte])
}

// Read returns one record's value, or nil, for a server that does not lead and so has no snapshot.
func (p *Postgres) Read(ctx context.Context, key state.Key) ([]byte, error) {
	return valueOrNil(p.pool.QueryRow(ctx, `SELECT value FROM belay_records WHERE kind = $1 AND name = $2`,
		int32(key.Kind), append([]byte{}, key.Name...)))
}
