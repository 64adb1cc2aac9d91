"""The names whose values `redaction` keeps, as they bear on speed and hold no secret."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MOUNT_OPTIONS = _names("""
    ro rw sync dirsync noatime nodiratime relatime lazytime nosuid nodev noexec dax discard
    data commit barrier nobarrier stripe errors nodelalloc dioread_nolock journal_async_commit
    inode32 inode64 logbufs logbsize sunit swidth allocsize largeio noquota usrquota prjquota
    compress ssd nossd nodatacow nodatasum autodefrag space_cache
    size nr_inodes huge pagesize noswap volatile metacopy
    vers rsize wsize bsize rasize hard soft softerr proto port nconnect max_connect timeo retrans
    sec xprtsec ac noac actimeo acregmin acregmax acdirmin acdirmax nocto lookupcache nordirplus
    fsc nolock local_lock cache seal multichannel max_channels rdma msize trans
    flock localflock noflock checksum nochecksum lazystatfs encrypt
    max_read blksize allow_other default_permissions
""")
SAMPLING_NUMBERS = _names("""
    temperature top_p top_k min_p top_a typical_p seed n best_of use_beam_search length_penalty
    frequency_penalty presence_penalty repetition_penalty repeat_penalty repeat_last_n
    mirostat mirostat_tau mirostat_eta logprobs top_logprobs prompt_logprobs
    max_tokens max_completion_tokens max_new_tokens min_tokens ignore_eos skip_special_tokens
    cache_prompt
""")
SAMPLING_TEXTS = _names("stop stop_token_ids logit_bias reasoning_effort verbosity service_tier")
API_PATHS = _names("v1 v1beta v2 api openai models deployments inference")
