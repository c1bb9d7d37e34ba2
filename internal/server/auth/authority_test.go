package auth

import (
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheCertificateIsRenewedBeforeItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, err := newAuthority(time.Now())
		if err != nil {
			t.Fatal(err)
		}
		issuer, err := NewIssuer(authority, nil)
		if err != nil {
			t.Fatal(err)
		}
		for range 12 {
			certificate, err := issuer.Certificate(nil)
			if err != nil {
				t.Fatal(err)
			}
			if leaf, err := x509.ParseCertificate(certificate.Certificate[0]); err != nil ||
				time.Until(leaf.NotAfter) < certificateLife/2 {
				t.Fatalf("at %s the certificate is near its end: %v", time.Now(), err)
			}
			time.Sleep(30 * 24 * time.Hour)
		}
	})
}
