package bbs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
)

// The fleet.
const (
	lrps      = 1000
	perLRP    = 10
	instances = lrps * perLRP
	cells     = 100
	domain    = "bench"
)

// client speaks HTTP/1.1 on a connection for each caller, as Diego's does.
type client struct {
	url  string
	http *http.Client
}

func newClient(address string, config *tls.Config) *client {
	transport := &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: callers}
	return &client{"https://" + address + "/v1/", &http.Client{Transport: transport, Timeout: time.Minute}}
}

func (c *client) post(ctx context.Context, route string, in, out proto.Message) error {
	body, err := proto.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", route, response.Status)
	}
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(body, out); err != nil {
		return err
	}
	if failure, ok := out.(interface{ GetError() *diego.Error }); ok && failure.GetError() != nil {
		return fmt.Errorf("%s: %s", route, failure.GetError().Message)
	}
	return nil
}

func (c *client) ping(ctx context.Context, _ int) error {
	var answer diego.PingResponse
	if err := c.post(ctx, "ping", nil, &answer); err != nil || answer.Available {
		return err
	}
	return errors.New("the server says that it is not available")
}

func guidOf(lrp int) string { return "0f8c7e52-6d1b-4b7a-app-" + strconv.Itoa(lrp) }

func holderOf(instance int) *diego.ActualLRPInstanceKey {
	return &diego.ActualLRPInstanceKey{
		InstanceGuid: "5be1a9d4-instance-" + strconv.Itoa(instance),
		CellId:       "cell-" + strconv.Itoa(instance%cells),
	}
}

// desire asks for an app with a route, an internal route and a kilobyte of variables.
func (c *client) desire(ctx context.Context, lrp int) error {
	guid := guidOf(lrp)
	return c.post(ctx, "desired_lrp/desire.r2", &diego.DesireLRPRequest{DesiredLrp: &diego.DesiredLRP{
		ProcessGuid: guid, LogGuid: guid, Domain: domain, Instances: perLRP,
		RootFs: "preloaded:cflinuxfs4", MemoryMb: 256, DiskMb: 1024, Ports: []uint32{8080},
		Action: &diego.Action{RunAction: &diego.RunAction{Path: "launcher", User: "vcap"}},
		EnvironmentVariables: []*diego.EnvironmentVariable{{
			Name:  "VCAP_SERVICES",
			Value: strings.Repeat("setting ", 128),
		}},
		MetricTags: map[string]*diego.MetricTagValue{"source_id": {Static: guid}},
		Routes: &diego.ProtoRoutes{Routes: map[string][]byte{
			"cf-router":       fmt.Appendf(nil, `[{"port":8080,"hostnames":["app%d.test"]}]`, lrp),
			"internal-router": fmt.Appendf(nil, `[{"hostname":"app%d.internal"}]`, lrp),
		}},
	}}, &diego.DesiredLRPLifecycleResponse{})
}

func (c *client) claimAndStart(ctx context.Context, instance int) error {
	claim := &diego.ClaimActualLRPRequest{
		ProcessGuid:          guidOf(instance / perLRP),
		Index:                int32(instance % perLRP),
		ActualLrpInstanceKey: holderOf(instance),
	}
	if err := c.post(ctx, "actual_lrps/claim", claim, &diego.ActualLRPLifecycleResponse{}); err != nil {
		return err
	}
	return c.start(ctx, instance)
}

func (c *client) start(ctx context.Context, instance int) error {
	lrp := instance / perLRP
	guid := guidOf(lrp)
	return c.post(ctx, "actual_lrps/start.r1", &diego.StartActualLRPRequest{
		ActualLrpKey:         &diego.ActualLRPKey{ProcessGuid: guid, Index: int32(instance % perLRP), Domain: domain},
		ActualLrpInstanceKey: holderOf(instance),
		ActualLrpNetInfo: &diego.ActualLRPNetInfo{
			Address: "127.0.0.2", InstanceAddress: "127.0.0.3", PreferredAddress: diego.ActualLRPNetInfo_HOST,
			Ports: []*diego.PortMapping{{ContainerPort: 8080, HostPort: uint32(61000 + instance/cells)}},
		},
		ActualLrpInternalRoutes: []*diego.ActualLRPInternalRoute{{Hostname: "app" + strconv.Itoa(lrp) + ".internal"}},
		MetricTags:              map[string]string{"source_id": guid},
		Routable:                new(true), AvailabilityZone: "zone-a",
	}, &diego.ActualLRPLifecycleResponse{})
}

func (c *client) list(ctx context.Context, _ int) error {
	var listed diego.ActualLRPsResponse
	if err := c.post(ctx, "actual_lrps/list", &diego.ActualLRPsRequest{}, &listed); err != nil {
		return err
	}
	running := 0
	for _, actual := range listed.ActualLrps {
		if actual.State == external.Running {
			running++
		}
	}
	if running != instances {
		return fmt.Errorf("%d instances are listed as running, of %d", running, instances)
	}
	return nil
}
