"""Fitzpatrick17k: clinical photos of 114 conditions. Each user fetches the photos, and some links are dead."""

from pathlib import Path

from ..public import diagnosis_table, read_public, table_named
from ..samples import Dataset, Sample
from ..tables import Row

TERMS = "Trained on Fitzpatrick17k (Groh et al. 2021, CC BY-NC-SA 3.0): non-commercial use only."
_diagnosis = diagnosis_table(
    melanoma="melanoma; malignant melanoma; superficial spreading melanoma ssm; lentigo maligna",
    bcc="basal cell carcinoma; basal cell carcinoma morpheiform; solid cystic basal cell carcinoma",
    nevus="congenital nevus; halo nevus; nevocytic nevus",
    vascular="granuloma pyogenic; pyogenic granuloma; lymphangioma; port wine stain; telangiectases",
    other_malignant="kaposi sarcoma; mycosis fungoides",
    other_benign="""
        acanthosis nigricans; acne; acne vulgaris; acquired autoimmune bullous diseaseherpes gestationis;
        acrodermatitis enteropathica; allergic contact dermatitis; aplasia cutis; becker nevus; behcets disease;
        calcinosis cutis; cheilitis; dariers disease; dermatomyositis; disseminated actinic porokeratosis;
        drug eruption; drug induced pigmentary changes; dyshidrotic eczema; eczema; ehlers danlos syndrome;
        epidermal nevus; epidermolysis bullosa; erythema annulare centrifigum; erythema elevatum diutinum;
        erythema multiforme; erythema nodosum; factitial dermatitis; fixed eruptions; folliculitis; fordyce spots;
        granuloma annulare; hailey hailey disease; hidradenitis; ichthyosis vulgaris; incontinentia pigmenti;
        juvenile xanthogranuloma; keloid; keratosis pilaris; langerhans cell histiocytosis; lichen amyloidosis;
        lichen planus; lichen simplex; livedo reticularis; lupus erythematosus; lupus subacute; lyme disease; milia;
        mucinosis; mucous cyst; myiasis; naevus comedonicus; necrobiosis lipoidica; nematode infection; neurodermatitis;
        neurofibromatosis; neurotic excoriations; neutrophilic dermatoses; nevus sebaceous of jadassohn;
        papilomatosis confluentes and reticulate; paronychia; pediculosis lids; perioral dermatitis; photodermatoses;
        pilar cyst; pilomatricoma; pityriasis lichenoides chronica; pityriasis rosea; pityriasis rubra pilaris;
        porokeratosis actinic; porokeratosis of mibelli; porphyria; prurigo nodularis; psoriasis; pustular psoriasis;
        rhinophyma; rosacea; sarcoidosis; scabies; scleroderma; scleromyxedema; seborrheic dermatitis; stasis edema;
        stevens johnson syndrome; striae; sun damaged skin; syringoma; tick bite; tuberous sclerosis; tungiasis;
        urticaria; urticaria pigmentosa; vitiligo; xanthomas; xeroderma pigmentosum
    """,
)


def read(folder: Path) -> Dataset | None:
    table = table_named(folder, "fitzpatrick17k.csv")
    return read_public(table, ["md5hash", "label"], TERMS, _sample, may_lack_photos=True) if table else None


def _sample(row: Row, photo: Path) -> Sample:
    tone = row.number("fitzpatrick_scale", -1, 6) if row["fitzpatrick_scale"] else -1  # -1: could not be told
    return Sample(
        photo,
        _diagnosis(row["label"]),
        row["md5hash"].casefold(),
        "clinical",
        skin_tone=f"{tone:g}" if tone > 0 else None,
    )
