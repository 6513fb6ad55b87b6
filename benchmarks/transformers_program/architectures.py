"""The architectures of the benchmark, and a tiny random model of each."""

import transformers

# By model type: the class with its usual head, the kind of input, and settings besides those in SMALL.
TEXT, PAIR, IMAGE = "text", "pair", "image"
ARCHITECTURES = {
    "albert": ("AlbertForMaskedLM", TEXT, {}),
    "bert": ("BertForMaskedLM", TEXT, {}),
    "deberta-v2": ("DebertaV2ForMaskedLM", TEXT, {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 4}),
    "distilbert": ("DistilBertForMaskedLM", TEXT, {}),
    "electra": ("ElectraForTokenClassification", TEXT, {"num_labels": 64}),
    "modernbert": ("ModernBertForMaskedLM", TEXT, {"local_attention": 4}),
    "mpnet": ("MPNetForMaskedLM", TEXT, {}),
    "roberta": ("RobertaForMaskedLM", TEXT, {}),
    "xlm-roberta": ("XLMRobertaForMaskedLM", TEXT, {}),
    "bloom": ("BloomForCausalLM", TEXT, {}),
    "falcon": ("FalconForCausalLM", TEXT, {}),
    "gemma": ("GemmaForCausalLM", TEXT, {}),
    "gemma2": ("Gemma2ForCausalLM", TEXT, {}),
    "gemma3_text": ("Gemma3ForCausalLM", TEXT, {}),
    "gpt2": ("GPT2LMHeadModel", TEXT, {}),
    "gpt_neox": ("GPTNeoXForCausalLM", TEXT, {}),
    "gptj": ("GPTJForCausalLM", TEXT, {"rotary_dim": 4}),
    "llama": ("LlamaForCausalLM", TEXT, {}),
    "mistral": ("MistralForCausalLM", TEXT, {}),
    "mixtral": ("MixtralForCausalLM", TEXT, {"output_router_logits": False}),
    "opt": ("OPTForCausalLM", TEXT, {}),
    "phi3": ("Phi3ForCausalLM", TEXT, {}),
    "qwen2": ("Qwen2ForCausalLM", TEXT, {}),
    "qwen3": ("Qwen3ForCausalLM", TEXT, {}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", TEXT, {}),
    "bart": ("BartForConditionalGeneration", TEXT, {}),
    "marian": ("MarianMTModel", TEXT, {}),
    "t5": ("T5ForConditionalGeneration", TEXT, {"decoder_start_token_id": 0}),
    "wav2vec2": ("Wav2Vec2ForCTC", "waveform", {"conv_dim": [8] * 2, "conv_kernel": [4, 3], "conv_stride": [2, 2], "num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2, "mask_time_prob": 0.0}),
    "whisper": ("WhisperForConditionalGeneration", "spectrogram", {"num_mel_bins": 8, "max_source_positions": 8, "begin_suppress_tokens": None}),
    "clip": ("CLIPModel", PAIR, {}),
    "siglip": ("SiglipModel", PAIR, {}),
    "llava": ("LlavaForConditionalGeneration", "chat", {"image_token_index": 63, "image_seq_length": 16}),
    "convnext": ("ConvNextForImageClassification", IMAGE, {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "detr": ("DetrForObjectDetection", "boxes", {"num_queries": 5}),
    "dinov2": ("Dinov2ForImageClassification", IMAGE, {"image_size": 48}),
    "resnet": ("ResNetForImageClassification", IMAGE, {"hidden_sizes": [8, 16], "depths": [1, 1]}),
    "segformer": ("SegformerForSemanticSegmentation", "pixels", {"num_encoder_blocks": 2, "hidden_sizes": [8, 16], "depths": [1, 1], "num_attention_heads": [1, 2], "sr_ratios": [2, 1], "decoder_hidden_size": 8}),
    "swin": ("SwinForImageClassification", IMAGE, {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "window_size": 4, "patch_size": 2}),
    "vit": ("ViTForImageClassification", IMAGE, {}),
}  # fmt: skip

_SIZES = {
    64: "vocab_size decoder_vocab_size max_position_embeddings n_positions max_target_positions original_max_position_embeddings",
    48: "intermediate_size hidden_dim d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim ffn_hidden_size",
    32: "hidden_size d_model dim n_embd word_embed_proj_dim pooler_hidden_size image_size projection_size",
    16: "embedding_size projection_dim moe_intermediate_size shared_expert_intermediate_size",
    8: "head_dim d_kv patch_size query_pre_attn_scalar",
    4: "num_attention_heads n_heads n_head num_heads encoder_attention_heads decoder_attention_heads num_experts num_local_experts sliding_window",
    2: "num_hidden_layers n_layers n_layer num_layers num_decoder_layers encoder_layers decoder_layers num_key_value_heads num_experts_per_tok eos_token_id sep_token_id",
    1: "bos_token_id cls_token_id decoder_start_token_id",
    0: "pad_token_id",
}  # fmt: skip
SMALL = {name: size for size, names in _SIZES.items() for name in names.split()}


def small_settings(defaults):
    """Those of SMALL that a configuration has, and no dropout."""
    settings = {}
    for name, value in defaults.items():
        if name in SMALL and isinstance(value, int):
            settings[name] = SMALL[name]
        elif "drop" in name and isinstance(value, float):
            settings[name] = 0.0
        elif name in ("text_config", "vision_config"):
            settings[name] = {"model_type": value["model_type"], **small_settings(value)}
    return settings


def tiny_config(model_type):
    kind = getattr(transformers, ARCHITECTURES[model_type][0]).config_class
    settings = ARCHITECTURES[model_type][2]
    if model_type == "detr":
        backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        settings = {**settings, "backbone_config": backbone}
        if transformers.__version__.startswith("4."):
            settings.update(use_timm_backbone=False, use_pretrained_backbone=False, backbone=None)
    given = {name: value for name, value in settings.items() if "backbone" in name}
    return kind(**{**small_settings(kind(**given).to_dict()), **settings})
