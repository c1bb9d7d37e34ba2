module github.com/belay-run/belay/test/bbs

go 1.26.8

require (
	code.cloudfoundry.org/bbs v1.3.0
	code.cloudfoundry.org/bbs/models v0.0.0-20260618205254-dc4b9f8d5bc9
	code.cloudfoundry.org/lager/v3 v3.74.0
	github.com/belay-run/belay/test v0.0.0
)

require (
	code.cloudfoundry.org/cfhttp/v2 v2.82.0 // indirect
	code.cloudfoundry.org/tlsconfig v0.60.0 // indirect
	github.com/Masterminds/semver/v3 v3.5.0 // indirect
	github.com/bmizerany/pat v0.0.0-20210406213842-e4b6760bdd6f // indirect
	github.com/docker/cli v29.7.2+incompatible // indirect
	github.com/docker/docker-credential-helpers v0.9.3 // indirect
	github.com/go-task/slim-sprig/v3 v3.0.0 // indirect
	github.com/gogo/protobuf v1.3.2 // indirect
	github.com/google/go-containerregistry v0.22.1 // indirect
	github.com/google/pprof v0.0.0-20260604005048-7023385849c0 // indirect
	github.com/klauspost/compress v1.19.2 // indirect
	github.com/onsi/ginkgo v1.16.5 // indirect
	github.com/onsi/ginkgo/v2 v2.31.0 // indirect
	github.com/opencontainers/go-digest v1.0.0 // indirect
	github.com/opencontainers/image-spec v1.1.1 // indirect
	github.com/openzipkin/zipkin-go v0.4.3 // indirect
	github.com/quasilyte/go-ruleguard/dsl v0.3.23
	github.com/sirupsen/logrus v1.9.4 // indirect
	github.com/tedsuo/rata v1.0.0 // indirect
	github.com/vito/go-sse v1.1.3 // indirect
	golang.org/x/mod v0.42.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/tools v0.52.0 // indirect
)

replace github.com/belay-run/belay/test => ../
