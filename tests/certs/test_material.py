from datetime import UTC, datetime, timedelta

import pytest

from certs.material import Material, Terms, renewed

START = datetime(2030, 1, 1, tzinfo=UTC)
TERMS = Terms("berth.example.svc", timedelta(days=30), timedelta(days=300))


def on_day(day, material, terms=TERMS, *, known=False):
    """Through the Secret's format, as a restarted replica would."""
    stored = material and Material.parse(material.files())
    return renewed(stored, terms, START + timedelta(days=day), successor_is_known=known)


FIRST = on_day(0, None)


def test_the_secrets_keys_and_backdating():
    assert set(FIRST.files()) == {"ca.crt", "ca.key", "tls.crt", "tls.key"}
    assert FIRST.serving.certificate.not_valid_before_utc < START


def test_the_certificate_is_renewed_with_a_third_left_or_for_a_new_name():
    moved = Terms("other.example.svc", TERMS.serving_lifetime, TERMS.authority_lifetime)

    assert on_day(20, FIRST).files() == on_day(-999, FIRST).files() == FIRST.files()
    for later in (on_day(21, FIRST), on_day(1, FIRST, moved)):
        assert later.serving.certificate != FIRST.serving.certificate
        assert later.bundle == FIRST.bundle


def test_a_new_ca_is_trusted_first_signs_once_known_and_the_old_stays_until_it_expires():
    announced = on_day(202, on_day(201, FIRST))
    switched = on_day(203, announced, known=True)

    assert (
        announced.trusted
        == switched.trusted
        == (FIRST.authority.certificate, announced.successor.certificate)
    )
    announced.serving.certificate.verify_directly_issued_by(FIRST.authority.certificate)
    switched.serving.certificate.verify_directly_issued_by(announced.successor.certificate)
    assert on_day(301, switched).trusted == on_day(301, announced).trusted == switched.trusted[1:]


def test_after_years_switched_off_everything_is_made_anew():
    later = on_day(5000, on_day(201, FIRST))

    assert later.trusted == (later.authority.certificate,)
    assert later.serving.certificate.not_valid_after_utc == START + timedelta(days=5030)


@pytest.mark.parametrize("damaged", ["tls.crt", "tls.key"])
def test_a_damaged_certificate_is_replaced_under_the_same_ca(damaged):
    stored = Material.parse({**FIRST.files(), damaged: b"garbage"})

    repaired = renewed(stored, TERMS, START, successor_is_known=False)

    assert repaired.bundle == FIRST.bundle
    repaired.serving.certificate.verify_directly_issued_by(FIRST.authority.certificate)
