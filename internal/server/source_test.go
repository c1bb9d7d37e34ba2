package server

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/jackc/pgx/v5"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
)

// archive is a folder with one file of random bytes.
type archive struct {
	dir    string
	source *model.Source
	packed []byte
}

func newArchive(t *testing.T, size int) archive {
	t.Helper()
	a := archive{dir: t.TempDir()}
	content := make([]byte, size)
	rand.Read(content)
	must(t, os.WriteFile(filepath.Join(a.dir, "file"), content, 0o600))
	tree, err := source.Scan(t.Context(), a.dir, "", source.Limits(), manifest.Recognise)
	must(t, err)
	a.source, err = tree.Hash(t.Context(), func(int64) {})
	must(t, err)
	var packed bytes.Buffer
	must(t, tree.Pack(t.Context(), a.source, &packed, func(int64) {}))
	a.packed = packed.Bytes()
	return a
}

func (a archive) offer(t *testing.T, c *client.Client, app string) bool {
	t.Helper()
	answer, err := c.Sources.OfferSource(t.Context(), &apiv1.OfferSourceRequest{App: app, Source: a.source})
	must(t, err)
	return answer.Stored
}

func (a archive) upload(t *testing.T, c *client.Client, app string) error {
	stream, err := c.Sources.UploadSource(t.Context())
	must(t, err)
	_ = stream.Send(&apiv1.UploadSourceRequest{
		Offer: &apiv1.OfferSourceRequest{App: app, Source: a.source},
		Data:  a.packed,
	}) // The answer says more.
	_, err = stream.CloseAndReceive()
	return err
}

func (a archive) apply(t *testing.T, c *client.Client, app string) error {
	spec := &model.Spec{Source: a.source, Command: &model.Command{Shell: "serve"}, Tags: []string{"one"}}
	_, err := c.Cluster.Apply(t.Context(), &apiv1.ApplyRequest{Manifests: []*model.Manifest{{Name: app, Spec: spec}}})
	return err
}

func (a archive) fetch(t *testing.T, c *client.Client) error {
	var packed bytes.Buffer
	err := client.Follow(t.Context(), c.Sources.FetchSource, &apiv1.FetchSourceRequest{Digest: a.source.Digest},
		func(piece *apiv1.FetchSourceResponse) error {
			packed.Write(piece.Data)
			return nil
		})
	if err != nil {
		return err
	}
	return source.Verify(t.Context(), &packed, a.source)
}

// joinCell adds a cell that has its name for a tag, and returns its token.
func joinCell(t *testing.T, admin client.Config, name string) string {
	t.Helper()
	parsed, _ := token.Parse(admin.Token)
	machine := token.New(parsed.Authority)
	_, err := dial(t, admin).Machines.Enrol(t.Context(), &apiv1.EnrolRequest{
		Name:        name,
		TokenId:     machine.ID,
		TokenDigest: machine.Digest(),
	})
	must(t, err)
	_, err = dial(t, client.Config{Addresses: admin.Addresses, Token: machine.Text()}).Cells.JoinCell(t.Context(),
		&apiv1.JoinCellRequest{
			Run:       "run",
			Ip:        net.IPv4(127, 0, 0, name[0]).String(),
			Memory:    1 << 30,
			FirstPort: 20000,
			LastPort:  20009,
			Tags:      []string{name},
		})
	must(t, err)
	return machine.Text()
}

func TestASourceReachesOnlyThoseWhoHaveItOrRunIt(t *testing.T) {
	config, _ := start(t, t.TempDir())
	as := func(token string) *client.Client {
		return dial(t, client.Config{Addresses: config.Addresses, Token: token})
	}
	refused := func(err error, code connect.Code, words string) {
		t.Helper()
		if connect.CodeOf(err) != code || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %s with %q", err, code, words)
		}
	}
	admin := as(config.Token)
	one := as(joinCell(t, config, "one"))
	two := as(joinCell(t, config, "two"))
	limited := as(grant(t, admin, &apiv1.CreateTokenRequest{
		Role: apiv1.TokenRole_TOKEN_ROLE_DEPLOY,
		Apps: []string{"blog", "worker"},
	}))
	files := newArchive(t, 100)

	refused(files.apply(t, admin, "shop"), connect.CodeFailedPrecondition, "has not been uploaded")
	must(t, files.upload(t, admin, "shop"))
	refused(files.fetch(t, one), connect.CodeNotFound, "nothing that is assigned to one")
	must(t, files.apply(t, admin, "shop"))
	must(t, files.fetch(t, one))
	refused(files.fetch(t, two), connect.CodeNotFound, "nothing that is assigned to two")

	// Its digest is not enough, with or without other bytes.
	if files.offer(t, limited, "blog") {
		t.Error("a digest got a token another app's source")
	}
	other := files
	other.packed = newArchive(t, 100).packed
	refused(other.upload(t, limited, "blog"), connect.CodeInvalidArgument, "the archive has the digest")
	refused(files.apply(t, limited, "blog"), connect.CodeFailedPrecondition, "has not been uploaded")
	refused(files.upload(t, limited, "shop"), connect.CodePermissionDenied, "limited to")
	_, err := limited.Sources.OfferSource(t.Context(), &apiv1.OfferSourceRequest{App: "shop", Source: files.source})
	refused(err, connect.CodePermissionDenied, "limited to")

	must(t, files.upload(t, limited, "blog"))
	if !files.offer(t, limited, "worker") {
		t.Error("a token must upload what another of its apps has")
	}
	must(t, files.apply(t, limited, "worker"))
	must(t, files.fetch(t, one))

	other.source = &model.Source{Digest: files.source.Digest, Size: model.MaxArchiveBytes + 1}
	refused(other.upload(t, admin, "shop"), connect.CodeInvalidArgument, "over the limit")
}

// relay passes connections on to an address, and holds the first one up halfway, to call a function.
func relay(t *testing.T, address string, after int64, halfway func()) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var parts sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		parts.Wait()
	})
	halfway = sync.OnceFunc(halfway)
	parts.Go(func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", address)
			if err != nil {
				_ = in.Close()
				continue
			}
			parts.Go(func() {
				_, _ = io.Copy(in, out)
				_ = in.Close()
			})
			parts.Go(func() {
				if _, err := io.CopyN(out, in, after); err == nil {
					halfway()
					_, _ = io.Copy(out, in)
				}
				_ = out.Close()
			})
		}
	})
	return listener.Addr().String()
}

func TestAnUploadOutlastsAFailoverAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t)
	keyFile := filepath.Join(t.TempDir(), "key")
	leader := launch(t, Config{Dir: t.TempDir(), Database: database.URL, KeyFile: keyFile})
	must(t, leader.failure)
	follower := launch(t, Config{Dir: t.TempDir(), Database: database.URL, KeyFile: keyFile})
	must(t, follower.failure)
	db, err := pgx.Connect(t.Context(), database.URL)
	must(t, err)
	defer db.Close(t.Context())
	awaitBlobs := func(holds func([]string) bool) (blobs []string) {
		for deadline := time.Now().Add(time.Minute); !holds(blobs); time.Sleep(10 * time.Millisecond) {
			rows, _ := db.Query(t.Context(), `SELECT DISTINCT blob FROM belay_chunks`)
			blobs, err = pgx.CollectRows(rows, pgx.RowTo[string])
			if err != nil || time.Now().After(deadline) {
				t.Errorf("the blobs are %q: %v", blobs, err)
				break
			}
		}
		return blobs
	}
	before := newArchive(t, 100)
	must(t, before.upload(t, dial(t, follower.Config), "old"))
	first := awaitBlobs(func(blobs []string) bool { return len(blobs) == 1 })

	files := newArchive(t, 2<<20)
	begun := make(chan []string, 1)
	address := relay(t, follower.Addresses[0], 1<<20, func() {
		blobs := awaitBlobs(func(blobs []string) bool { return len(blobs) == 2 })
		_ = leader.stop()
		begun <- blobs
	})
	bundle, err := manifest.Load([]string{"-"},
		strings.NewReader("name: web\ninstances: 0\ncommand: serve\nsource: "+files.dir), nil)
	must(t, err)
	var said strings.Builder
	must(t, cli.Apply(t.Context(), dial(t, client.Config{
		Addresses: []string{address},
		Token:     leader.Token,
	}), bundle, &said, &said))
	if !strings.Contains(said.String(), "will be tried again") ||
		!strings.Contains(said.String(), "web: uploaded its source") {
		t.Errorf("it said %q", said.String())
	}
	broken := slices.DeleteFunc(<-begun, func(blob string) bool { return blob == first[0] })
	awaitBlobs(func(blobs []string) bool { return len(blobs) == 2 && !slices.Contains(blobs, broken[0]) })

	cell := dial(t, client.Config{Addresses: follower.Addresses, Token: joinCell(t, follower.Config, "one")})
	for app, a := range map[string]archive{"old": before, "new": files} {
		if admin := dial(t, follower.Config); a.offer(t, admin, app) {
			must(t, a.apply(t, admin, app))
		}
		must(t, a.fetch(t, cell))
	}
	var plain bool
	must(t, db.QueryRow(t.Context(), `SELECT bool_or(position($1 IN value) > 0) FROM belay_chunks`,
		files.packed[1000:1032]).Scan(&plain))
	if plain {
		t.Error("the database shows a source's bytes")
	}
}
