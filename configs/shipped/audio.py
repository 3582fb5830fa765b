"""The audio model that ships: kernel ridge heads on frozen musicnn, from three corpora.

    jaxmer --config=configs/shipped/music.py --workdir=runs/shipped/music
    jaxmer export --workdir=runs/shipped/music --out=runs/shipped/music/export
    jaxmer --config=configs/shipped/audio.py --workdir=runs/shipped/audio

Most of its time, about 10 minutes of one core, goes to the features. In five folds by artist, on
`panda4q`, the macro-F1 is 73.2, the AUC of valence 90.6, and the tags' mean AUC 79.9. On `deam`,
that corpus's own head has an r of .71 for valence and .74 for arousal.

The preset `cross_corpus` scores its valence and arousal with each corpus left out in turn.
"""

from ml_collections import ConfigDict

from jaxmer import settings

_TAGS = {
    "aggressive": "aggressive fierce hostile harsh confrontational thuggish visceral volatile",
    "angry": "angry hostile outraged bitter aggressive fiery",
    "bittersweet": "bittersweet poignant wistful autumnal plaintive yearning",
    "calm": "calm peaceful soothing quiet relaxed gentle soft",
    "cheerful": "cheerful happy bright carefree summery amiable good-natured",
    "chill": "relaxed mellow laid-back smooth soothing hypnotic nocturnal",
    "confident": "confident swaggering gutsy bravado strong brassy street-smart",
    "dark": "ominous menacing malevolent nihilistic eerie spooky bleak",
    "dreamy": "dreamy ethereal atmospheric hypnotic spacey",
    "eerie": "eerie spooky unsettling ominous paranoid",
    "elegant": "elegant refined sophisticated stately stylish",
    "energetic": "energetic lively exciting exuberant rousing boisterous rambunctious rollicking "
    "rowdy raucous fiery fierce intense explosive urgent manic aggressive visceral volatile",
    "exciting": "exciting thrilling rousing exuberant",
    "funny": "humorous witty silly campy wry quirky",
    "gentle": "gentle delicate soft light",
    "gloomy": "gloomy bleak somber brooding",
    "happy": "happy joyous cheerful gleeful giddy euphoric fun",
    "intense": "intense fierce fiery urgent explosive visceral volatile",
    "lonely": "lonely detached cold insular",
    "melancholy": "melancholy wistful plaintive autumnal somber poignant",
    "mellow": "mellow laid-back relaxed smooth soft",
    "nostalgic": "nostalgic sentimental wistful reflective autumnal",
    "party": "celebratory boisterous rowdy raucous hedonistic exuberant fun rollicking",
    "peaceful": "peaceful soothing pastoral",
    "playful": "playful whimsical silly fun quirky carefree",
    "rebellious": "rebellious reckless outrageous uncompromising irreverent rowdy",
    "romantic": "romantic sentimental intimate sweet yearning",
    "sad": "sad melancholy lonely somber anguished distraught gloomy",
    "sexy": "sexy sensual sexual",
    "spiritual": "spiritual reverent mystical",
    "sweet": "sweet innocent precious",
    "tense": "tense anxious nervous jittery paranoid unsettling",
    "uplifting": "uplifting optimistic positive joyous celebratory rousing",
    "warm": "warm amiable good-natured agreeable intimate",
}
_MUSICNN_TAGS = {
    "chill": "chill chillout",
    "dreamy": "ambient",
    "happy": "happy",
    "melancholy": "sad",
    "mellow": "mellow",
    "party": "party dance",
    "sad": "sad",
    "sexy": "sexy",
}


def get_config(presets: str = "") -> ConfigDict:
    config = settings.load_config(str(settings.CONFIGS / "audio.py")).unlock()
    config.learners = "constant,mfcc,mood_model"
    config.refit = True

    config.data.corpus = "panda4q,deam,mirex_like"
    config.data.forms = "mixture"
    config.data.folds = 5

    # The encoder is the music/speech classifier's, since one pass serves both.
    config.model = settings.load_config(str(settings.CONFIGS / "shipped/music.py")).model

    # musicnn's pooled and hidden features, then harmony and pulse.
    config.kernel.blocks = "534=0.35, 200=0.15, 50=0.2, 40=0.04"
    config.kernel.components = 120
    config.kernel.codec_shrinkage = 5_000.0
    config.kernel.codec_excerpts = 400
    config.kernel.gamma = 0.5
    config.kernel.penalties = "0.3"
    config.kernel.corpus_weights = "deam=0.4, mirex_like=0.5"  # In their own heads.
    config.train.class_weights = 1.0

    config.mood = mood = ConfigDict()
    # Each corpus's weight, by default 1. `deam`'s valence is much like its arousal.
    mood.valence_weights = "deam=0, mirex_like=0.2"
    mood.arousal_weights = "panda4q=0.45, deam=0.5, mirex_like=0.1"
    mood.tag_weights = "panda4q=0.22, mirex_like=0.17"
    mood.tags = ConfigDict(_TAGS)  # For each tag, the corpora's mood words that count as it.
    mood.musicnn_tags = ConfigDict(_MUSICNN_TAGS)  # Those of musicnn's tags that also teach it.
    mood.teacher_share = 0.25  # Of their standardised logit, beside the standardised label.
    mood.tag_prior = 0.4  # The base rate to which every tag is calibrated.
    mood.stride = 3  # A long recording is scored on one in this many of its patches.
    mood.music_classifier = "runs/shipped/music/export"  # An export of configs/shipped/music.py.
    # A recording gets an answer if its patches' mean probability of music is at least this. It is
    # below a half because turning a song away is worse than scoring some speech.
    mood.least_music = 0.4

    return settings.apply_presets(config, presets, _PRESETS)


_PRESETS = {"cross_corpus": settings.preset({"data.cross_corpus": True, "refit": False})}
