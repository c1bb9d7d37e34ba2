package auth_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/clustertest"
)

func create(w *clustertest.World, grant auth.Grant) token.Token {
	clustertest.Must(auth.EnsureAuthority(w.Ctx, w.Writer))(w)
	return clustertest.Must(auth.CreateToken(w.Ctx, w.Writer, grant))(w)
}

func TestATokenWorksUntilItExpires(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		reader := create(w, auth.Grant{
			Access:   model.Access_ACCESS_READ,
			Apps:     []string{"web", "db"},
			Lifetime: time.Hour,
		})
		record := auth.Authenticate(w.Snapshot(), reader.Text())
		if record == nil || !auth.Reaches(record, "web") || !auth.Reaches(record, "db") || auth.Reaches(record, "mq") {
			w.T.Fatalf("its record is %v", record)
		}
		time.Sleep(time.Hour)
		if auth.Authenticate(w.Snapshot(), reader.Text()) != nil {
			w.T.Error("it still works after an hour")
		}
		w.Refused(auth.CheckToken(w.Snapshot(), record, time.Now()), refusal.CodeUnauthenticated, "expired")
		create(w, auth.Grant{Access: model.Access_ACCESS_READ})
		if w.Snapshot().Token(reader.ID) != nil {
			w.T.Error("the next token did not remove its record")
		}
	})
}

func TestRevokingLocksNobodyOut(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		admin := create(w, auth.Grant{Access: model.Access_ACCESS_ADMIN})
		create(w, auth.Grant{Access: model.Access_ACCESS_ADMIN, Lifetime: time.Hour})
		w.Refused(auth.RevokeToken(w.Ctx, w.Writer, admin.ID), refusal.CodeConflict, "the last admin token")
		w.Refused(auth.RevokeToken(w.Ctx, w.Writer, w.Enrol("a").Id), refusal.CodeConflict, "belay forget a")
		create(w, auth.Grant{Access: model.Access_ACCESS_ADMIN})
		w.OK(auth.RevokeToken(w.Ctx, w.Writer, admin.ID))
		if auth.Authenticate(w.Snapshot(), admin.Text()) != nil {
			w.T.Error("a revoked token still works")
		}
	})
}
