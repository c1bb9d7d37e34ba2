package dashboard

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/client"
)

const maxLogins = 8

// credentials has either a code or a token.
type credentials struct {
	Code  string `json:"code"`
	Token string `json:"token"`
}

type loginResponse struct {
	Key string `json:"key"`
}

func (d *Dashboard) login(w http.ResponseWriter, r *http.Request) error {
	var given credentials
	if err := json.NewDecoder(r.Body).Decode(&given); err != nil {
		return apiError(connect.CodeInvalidArgument, "a login is a JSON object with a code or a token")
	}
	config := d.config
	if given.Code == "" {
		config.Token = given.Token
	} else if !d.redeem(given.Code) {
		return apiError(connect.CodeUnauthenticated, "this link has been used or has expired; "+
			"press Enter where `belay dashboard` runs for a new one, or give a token")
	}
	bearer, err := token.Parse(config.Token)
	if err != nil {
		return connect.NewError(connect.CodeUnauthenticated, err)
	}
	if own, _ := token.Parse(d.config.Token); own.Authority != bearer.Authority {
		return apiError(connect.CodeUnauthenticated, "this token is for another cluster")
	}
	c, err := client.New(config)
	if err != nil {
		return err
	}
	var key string
	if given.Code == "" {
		err = d.checkToken(r.Context(), c)
	}
	if err == nil {
		key, err = d.begin(bearer.ID, c)
	}
	if err != nil {
		c.Close()
		return err
	}
	return writeJSON(w, http.StatusOK, loginResponse{key})
}

// checkToken asks a server whether a token is valid, and may read the cluster.
func (d *Dashboard) checkToken(ctx context.Context, c *client.Client) error {
	select {
	case d.logins <- struct{}{}:
		defer func() { <-d.logins }()
	default:
		return apiError(connect.CodeResourceExhausted, "too many logins are under way; try again")
	}
	ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
	defer cancel()
	_, err := c.Overview.GetViewer(ctx, &apiv1.GetViewerRequest{})
	if connect.CodeOf(err) == connect.CodePermissionDenied {
		return apiError(connect.CodePermissionDenied,
			"the dashboard takes an admin, deploy or read token, and this is a machine's")
	}
	return err
}

func (*Dashboard) logout(w http.ResponseWriter, _ *http.Request, s *session) error {
	s.cancel()
	return writeJSON(w, http.StatusOK, struct{}{})
}

var errNoSession = apiError(connect.CodeUnauthenticated, "your session has ended; log in again")

// withSession runs a call for as long as its session lasts, and ends a session whose token is no longer good.
func (d *Dashboard) withSession(run call) http.Handler {
	return handleErrors(func(w http.ResponseWriter, r *http.Request) error {
		key, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		s := d.find(key)
		if s == nil {
			return errNoSession
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()
		err := run(w, r.WithContext(ctx), s)
		if connect.CodeOf(err) == connect.CodeUnauthenticated {
			s.cancel()
		} else if err != nil && s.ctx.Err() != nil {
			return errNoSession
		}
		return err
	})
}
