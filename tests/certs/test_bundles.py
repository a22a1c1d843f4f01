from certs.bundles import GRACE_SECONDS, Strangers

OLD, NEW = (
    b"-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----\n" % e for e in (b"o", b"n")
)


def test_replicas_with_different_cas_agree_on_both_and_the_one_that_stays_drops_the_other():
    old, new = Strangers(), Strangers()

    both = new.bundle_for(NEW, [OLD, OLD], 0)

    assert (OLD in both, NEW in both, old.bundle_for(OLD, [both, both], 1)) == (True, True, both)
    assert new.bundle_for(NEW, [both, b""], GRACE_SECONDS - 1) == both
    assert new.bundle_for(NEW, [both, both], GRACE_SECONDS) == NEW
